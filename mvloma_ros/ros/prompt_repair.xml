<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS loses a part of most images over 512 KiB, and by default waits 5 ms to ask for it. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <subscriber profile_name="mvloma" is_default_profile="true">
    <times>
      <heartbeatResponseDelay><sec>0</sec><nanosec>0</nanosec></heartbeatResponseDelay>
    </times>
  </subscriber>
</profiles>
