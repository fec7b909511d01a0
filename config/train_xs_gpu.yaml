# The recipe of the shipped mvloma-xs, from scratch. It needs a GPU.
architecture: {backbone: none, channels: 16, width: 64, head_width: 32}
textures: textures
tiles: 6000
steps: 9000
images: 24
views: [2, 2, 3, 3, 4, 4, 4, 4, 6, 6, 8, 8, 8, 8, 12, 24]
width: 640
height: 480
keypoints: 1024
learning_rate: 0.003
decay: 0.8
ema: 0.997
negative_weight: 0.5
seed: 6
