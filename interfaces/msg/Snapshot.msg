# All it takes to recognise a keyframe, and to match it after it has left the window.

uint8 FORMAT_VERSION=2

std_msgs/Header header
uint8 format_version
uint64 run_id
Keyframe keyframe           # as in its star; with no pose there, depths are the depth image's
bool metric                 # whether its inverse depths are in 1 / metres
uint64 seeing_since         # the first keyframe after the camera was last blind or silent
sensor_msgs/CameraInfo camera       # K and D apply to the image as it is
sensor_msgs/CompressedImage image

# At unit length. The larger the dot product of two, the likelier that they show one place.
float32[] descriptor
string descriptor_space     # descriptors compare only where this is equal; it changes with the model
