# What a tracker tells the matcher after each frame. While these keep coming, the matcher makes a
# keyframe only when it is asked to.

uint8 FORMAT_VERSION=1

std_msgs/Header header          # of the image that has just been tracked
uint8 format_version
builtin_interfaces/Time since   # a keyframe is wanted that is no older than this
bool sure                       # if false, the matcher chooses its keyframes itself

# A coarse grid over the image, row by row: 1 where things move in the world. The matcher puts no
# keypoint there. It is empty if nothing moves.
uint8[] moving
uint16 columns
