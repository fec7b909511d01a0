# The matches and the relative pose between a star's centre and one neighbour.

uint8 FAILED=0              # no pose: the transform is all zeros
uint8 OK=1
uint8 ROTATION_ONLY=2       # the rotation holds; the translation is unobservable, and zero
uint8 AMBIGUOUS=3           # two poses fit; the likelier is given
uint8 status

uint8 SCALE_UNIT=0          # the translation has length 1 (0 if ROTATION_ONLY)
uint8 SCALE_STAR=1          # one scale for all such edges of this star: its median depth is 1
uint8 SCALE_METRIC=2        # metres
uint8 scale

uint64 run_id
uint64 center_id
uint64 neighbor_id
builtin_interfaces/Time center_stamp
builtin_interfaces/Time neighbor_stamp

# X_neighbor = R X_center + t, in optical frames (x right, y down, z forward).
geometry_msgs/Transform neighbor_from_center
# Row-major 6x6 of (dt, dtheta), where t + dt and exp(dtheta) R are the truth. Radians.
float64[36] covariance
float32 parallax_degrees    # median over the inliers, rotation removed

# One entry a match, or two (x, y) for pixels. Equal centre indices across edges are a track.
uint32[] center_indices
uint32[] neighbor_indices
float32[] center_pixels     # the centre's keypoints
float32[] neighbor_pixels   # where those lie in the neighbour, within a few pixels of its keypoints
float32[] confidence        # 0..1
uint8[] inliers             # 1 or 0
float32[] sigmas            # the expected error of neighbor_pixels along one axis, in pixels

uint64 neighbor_run_id      # equal to run_id throughout the edges[] of mvloma/edges
