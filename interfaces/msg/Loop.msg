# An edge from a keyframe back to a place seen before, perhaps in another run or a loaded map.

uint8 FORMAT_VERSION=2

std_msgs/Header header      # the centre image's
uint8 format_version
uint64 neighbor_run_id      # edge.run_id is the centre's
Edge edge                   # at the scale of the centre's own star
