# A new keyframe, and an edge to each keyframe before it in the window, newest first.

uint8 FORMAT_VERSION=1

std_msgs/Header header      # the centre image's
uint8 format_version
uint64 run_id               # changes at a restart or a backward jump in time
Keyframe center
Edge[] edges

float32 features_ms
float32 matching_ms
float32 poses_ms
