# The last stage of the shipped mvloma-s. docs/model-card.md describes the first.
architecture: {layers: 1, consensus: true}
textures: textures
tiles: 2000
steps: 4200
images: 8
# One step in 31 is a star of 25 views.
views: [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 8, 8, 8, 8, 8, 8, 25]
width: 320
height: 240
keypoints: 256
learning_rate: 0.001
decay: 0.9
ema: 0.995
negative_weight: 0.5
seed: 4
