# The short run with which benchmarks/conversion.py turns XFeat+LighterGlue into a star model.
init: xfeat-lighterglue
textures: textures
tiles: 400
steps: 500
images: 8
views: [4, 8]
width: 320
height: 240
keypoints: 256
learning_rate: 0.0006
decay: 0.8
ema: 0.95
