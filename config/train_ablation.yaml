# The short run from scratch that benchmarks/ablations.py varies.
architecture: {layers: 2}
textures: textures
tiles: 400
steps: 500
images: 8
views: [2, 4]
width: 224
height: 160
keypoints: 128
learning_rate: 0.002
decay: 0.8
ema: 0.95
