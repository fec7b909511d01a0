# The tracker's state at one keyframe.

uint8 FORMAT_VERSION=1

uint8 LOST=0                # nothing joins it to the trajectory, which goes on from the last pose
uint8 TRACKING=1
uint8 WEAK=2                # only ROTATION_ONLY and AMBIGUOUS edges hold it

std_msgs/Header header      # the keyframe image's
uint8 format_version
uint64 run_id
uint64 keyframe_id
uint8 state
bool metric                 # if not, lengths are in an arbitrary unit
