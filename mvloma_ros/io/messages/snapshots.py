"""mvloma_msgs/Snapshot, in both directions."""

from typing import Any

import numpy as np

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.star import Snapshot
from mvloma_ros.io.messages.basics import Factory, header_message, info_message
from mvloma_ros.io.messages.edges import FORMAT_VERSION, keyframe_message, keyframe_of


def snapshot_message(make: Factory, snapshot: Snapshot) -> Any:
    keyframe = snapshot.keyframe
    header = header_message(make, keyframe.stamp_ns, keyframe.frame_id)
    return make(
        "mvloma_msgs/msg/Snapshot",
        header=header,
        format_version=FORMAT_VERSION,
        run_id=keyframe.key.run_id,
        keyframe=keyframe_message(make, keyframe),
        metric=keyframe.metric,
        seeing_since=snapshot.seeing_since,
        camera=info_message(make, header, keyframe.camera),
        image=make(
            "sensor_msgs/msg/CompressedImage", header=header, format="jpeg", data=snapshot.jpeg
        ),
        descriptor=snapshot.descriptor,
        descriptor_space=snapshot.descriptor_space,
    )


def snapshot_of(message: Any) -> Snapshot:
    keyframe = keyframe_of(message, message.keyframe, message.metric)
    width, height = keyframe.camera.width, keyframe.camera.height
    if not ((keyframe.keypoints >= -0.5) & (keyframe.keypoints <= (width, height))).all():
        raise InputError(f"a keypoint lies outside the {width}x{height} image")
    return Snapshot(
        keyframe,
        np.array(message.descriptor, np.float32),
        message.descriptor_space,
        np.array(message.image.data, np.uint8),
        message.seeing_since,
    )
