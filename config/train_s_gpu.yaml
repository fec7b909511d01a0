# The recipe of the shipped mvloma-s, from scratch. It needs a GPU.
textures: textures
tiles: 6000
steps: 17500
images: 24
views: [2, 2, 3, 3, 4, 4, 4, 4, 6, 6, 8, 8, 8, 8, 12, 24]
width: 640
height: 480
keypoints: 1024
learning_rate: 0.0018
decay: 0.8
ema: 0.998
negative_weight: 0.5
seed: 5
