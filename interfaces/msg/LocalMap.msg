# The part of the map around the newest keyframe, after bundle adjustment.

uint8 FORMAT_VERSION=1

std_msgs/Header header      # the newest keyframe's stamp, and the map's frame
uint8 format_version
uint64 revision             # changes when the map as a whole moves or bends, so poses may jump
bool metric                 # if not, lengths are in an arbitrary unit
sensor_msgs/CameraInfo lens # the newest keyframe's calibration, as the map has refined it
PlacedKeyframe[] keyframes  # the newest first, then those that the next star is likely to hold

# The landmarks that the newest keyframe sees, and whose depth is well known.
uint64[] landmark_ids       # equal ids in two messages are one point of the scene
float32[] positions         # x, y, z of each, in the map's frame
float32[] pixels            # x, y of each, in the newest keyframe
