# A new keyframe, and an edge to each of its neighbours, newest first. The neighbours are the
# keyframes just before it and, beside a map, older ones that see the same scene.

uint8 FORMAT_VERSION=2

std_msgs/Header header      # the centre image's
uint8 format_version
uint64 run_id               # changes at a restart or a backward jump in time
Keyframe center
Edge[] edges

float32 features_ms
float32 matching_ms
float32 poses_ms

sensor_msgs/CameraInfo camera       # K and D apply to the centre's pixels as they are
Edge[] other_runs           # edges to keyframes of earlier runs or of a loaded map
