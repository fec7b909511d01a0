# The paper's model and schedule. It has run only at a small size. Give it your data sets:
#   mvloma train --config config/train_paper.yaml --data FOLDER... --output run
# or list them here, each with a weight and an overlap:
#   data: [{path: megadepth, weight: 2, overlap: [0.05, 0.7]}, {path: hypersim}]
# DA3-Giant's weights are for non-commercial use only.
init: loma-l
architecture:
  extractor: loma
  backbone: da3-giant
  image_size: 784  # or 504
  descriptor_size: 256
  matcher: star
  layers: 9
  width: 512
  heads: 8
  head_width: 64
  shared_assignment: false
  consensus: false
keypoints: 4096
width: 1024
height: 768
steps: 200000
images: 2  # fewer than two stars' worth, so a batch is one star
views: [4]
later_views: [2, 3, 4, 5, 6, 7, 8]
optimizer: adamw
learning_rate: 0.0002
head_learning_rate: 0.0001
decay: 0
ema: 0.999
