# The tracker's state at one frame.

uint8 FORMAT_VERSION=1

uint8 LOST=0                # the image gives no pose; odometry stands still, or follows the wheels
uint8 TRACKING=1
uint8 WEAK=2                # few points hold the pose, or a moving camera knows no depths yet

std_msgs/Header header      # the image's
uint8 format_version
uint64 run_id               # with keyframe_id: the keyframe whose landmarks it follows, or zeros
uint64 keyframe_id
uint8 state
bool metric                 # if not, lengths are in an arbitrary unit
