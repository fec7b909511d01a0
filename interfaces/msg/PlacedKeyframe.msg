# A keyframe with its pose in the map.

uint64 run_id
uint64 id
builtin_interfaces/Time stamp
sensor_msgs/CameraInfo camera               # the calibration as it was given
geometry_msgs/Transform map_from_camera     # of the optical frame
float32[] inverse_depths    # 1 / z of each keypoint, at the map's scale; NaN where unknown
float64 depth               # the typical distance of its scene, at the map's scale
