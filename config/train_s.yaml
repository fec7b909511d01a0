# The recipe of the shipped mvloma-s: about 70 minutes on two CPU cores.
textures: textures
tiles: 2000
steps: 5500
images: 8
views: [2, 2, 4, 4, 8]
width: 320
height: 240
keypoints: 256
learning_rate: 0.0015
decay: 0.8
ema: 0.995
