# The recipe of the shipped mvloma-xs, from scratch.
architecture: {backbone: none, channels: 16, width: 64, head_width: 32}
textures: textures
tiles: 2000
steps: 3200
images: 8
views: [2, 4, 4, 8]
width: 288
height: 208
keypoints: 208
learning_rate: 0.003
decay: 0.8
ema: 0.99
negative_weight: 0.5
seed: 3
