# One keyframe. Pixels are those of the image as it arrived, the first pixel's centre at (0, 0).

uint64 id                   # never repeats within a run
builtin_interfaces/Time stamp
uint32 width
uint32 height
float32[] keypoints         # x0, y0, x1, y1, ...; an index holds for the keyframe's life
float32[] inverse_depths    # 1 / z of each keypoint, at the star's scale; NaN where unknown
float32[] sensed_inverse_depths     # the same from the depth image alone, in 1/m; empty without one
