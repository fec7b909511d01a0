# The defaults, as `mvloma settings` prints them.
/**:
  ros__parameters:
    # auto (CUDA if there is one), cpu, cuda or cuda:N.
    device: "auto"
    # auto is bf16 where the hardware computes in it, else fp32. (auto, bf16, fp32)
    precision: "auto"
    # What `mvloma download --output` wrote. With it, nothing is downloaded.
    weights_folder: ""
    # The backbone's file of weights, instead of the one in weights_folder or online.
    backbone_weights: ""
    # mvloma-s, mvloma-xs (faster, no download), a public checkpoint such as loma-l or aliked-
    # lightglue, or a path.
    model: "mvloma-s"
    # Keypoints a keyframe. (>= 16, <= 8192)
    max_keypoints: 1024
    # A larger image is shrunk to this long side, the working size, before matching. (>= 64, <=
    # 4096)
    max_size: 1024
    # Matches less confident than this are dropped. (>= 0, < 1)
    min_confidence: 0.01
    # The largest epipolar error of an inlier, in pixels at the working size. (> 0, <= 20)
    inlier_threshold: 2.0
    # An edge with fewer inliers has failed. (>= 8, <= 8192)
    min_inliers: 15
    # Refine all of a star's edges together. Off, each edge is on its own, at unit scale.
    refine: true
    # Views in a star: the new keyframe and the ones before it. (>= 2, <= 64)
    window: 8
    # The image motion that makes a keyframe, as a share of the diagonal. 0 takes every frame. (>=
    # 0, <= 1)
    keyframe_motion: 0.05
    # raw uses the calibration's K and D, rectified its P. auto: rectified if the image topic has
    # the word `rect` in its name. (auto, raw, rectified)
    image_type: "auto"
    # QoS of the subscriptions. auto follows the publisher. (auto, reliable, best_effort)
    reliability: "auto"
    # Subscribe to a depth image, registered to the camera's, and publish metric edges.
    depth: false
