# Older keyframes that the matcher should put in its next star, because they see the same scene.

uint8 FORMAT_VERSION=1

std_msgs/Header header      # that of the keyframe for which they were chosen
uint8 format_version
Snapshot[] keyframes        # the most wanted first; they take up to half of the matcher's window
