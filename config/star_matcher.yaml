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
    # CPU threads for the matcher. 0: one for each core that CPU affinity and the cgroup's quota
    # allow, up to 8. (>= 0, <= 256)
    threads: 0
    # The largest epipolar error of an inlier, in pixels at the working size. (> 0, <= 20)
    inlier_threshold: 2.0
    # An edge with fewer inliers has failed. (>= 8, <= 8192)
    min_inliers: 15
    # Refine all of a star's edges together. Off, each edge is on its own, at unit scale.
    refine: true
    # Views in a star: the new keyframe and the ones before it. Where a map suggests older keyframes
    # that see the same scene, they take up to half. (>= 2, <= 64)
    window: 8
    # The image motion that makes a keyframe, as a share of the diagonal. 0 takes every frame.
    # Beside a tracker, any other value leaves the choice to keyframe_spacing. (>= 0, <= 1)
    keyframe_motion: 0.05
    # raw uses the calibration's K and D, rectified its P. auto: rectified if the image topic has
    # the word `rect` in its name. (auto, raw, rectified)
    image_type: "auto"
    # An image of the camera's shape, black where the robot is, to keep keypoints off it.
    mask: ""
    # The depth image's values a metre. 0: 1000 for 16UC1 and 1 for 32FC1, or what a folder states;
    # depth that is then implausibly near or far is refused. (>= 0)
    depth_scale: 0.0
    # Filter an infrared projector's dots out of the images that show them.
    remove_dots: true
    # Use a calibration that looks impossible, such as that of a crop far off the middle.
    trust_calibration: false
    # MiB for the features of keyframes that have left the window, so that they need not be computed
    # again. It is used only beside a map. (>= 0, <= 1048576)
    feature_memory: 256
    # QoS of the subscriptions. auto follows the publisher. (auto, reliable, best_effort)
    reliability: "auto"
    # Subscribe to a depth image, registered to the camera's, and give lengths in metres.
    depth: false
    # A calibration file (ROS, OpenCV or Kalibr) to use instead of CameraInfo.
    camera_file: ""
    # Configure and activate the node at once. Off, it waits for a lifecycle manager.
    autostart: true
    # The axes of the frame that images are stamped with. optical: z forward, as ROS asks. body: x
    # forward, as simulators often have it. auto tells them apart by TF and by the frame's name.
    # (auto, optical, body)
    camera_axes: "auto"
    # The frame whose pose is published. By default, the root of the camera's tree in /tf_static, or
    # the camera's own.
    base_frame: ""
    # The map's frame. Until lengths are in metres, `_unscaled` is added to the name.
    map_frame: "map"
    # A saved map to start from, and to relocalise in.
    load_map: ""
    # Subscribe to wheel odometry. It bridges the stretches in which the camera is blind, and gives
    # one camera its scale.
    wheel_odometry: false
    # How far apart the tracker asks for keyframes. 0.5 takes twice as many, which costs twice the
    # CPU time and makes the map a little more accurate. (>= 0.1, <= 2)
    keyframe_spacing: 1.0
    # The robot drives on a level floor: its height, roll and pitch are held at zero. Without a base
    # in /tf_static, the camera is taken to be level.
    planar: false
    # Publish map -> odom and odom -> base.
    publish_tf: false
    # Another node publishes odom -> base, so publish_tf gives only map -> odom.
    external_odom: false
    # The odometry's frame. Until lengths are in metres, `_unscaled` is added to the name.
    odom_frame: "odom"
    # MiB for the images and keypoints that keep old keyframes matchable. At the bound, the most
    # redundant keyframes keep only their poses and landmarks. (>= 1, <= 1048576)
    map_memory: 512
    # Keyframes between two tries to close a loop. Once lost, every keyframe tries. (>= 1, <= 1000)
    loop_interval: 4
    # Old keyframes matched in one try; twice as many once lost. (>= 2, <= 15)
    loop_candidates: 3
    # The fewest inliers of a loop edge. (>= 15, <= 8192)
    loop_inliers: 50
    # Only find the camera's place in the loaded map, which stays as it is.
    localize: false
