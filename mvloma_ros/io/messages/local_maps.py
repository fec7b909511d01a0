"""mvloma_msgs/LocalMap, in both directions."""

from typing import Any

import numpy as np

from mvloma_ros.core.local_map import LocalMap, Placed
from mvloma_ros.core.star import Key
from mvloma_ros.io.calibration.cameras import camera_from_info
from mvloma_ros.io.messages.basics import (
    Factory,
    header_message,
    info_message,
    nanoseconds,
    pose_of_transform,
    time_message,
    transform_message,
)

FORMAT_VERSION = 1
DETACHED, UNSCALED = "_detached", "_unscaled"
"""What is added to a frame's name, in this order."""


def local_map_message(make: Factory, local: LocalMap, frame_id: str, camera_frame: str) -> Any:
    """`frame_id` is the map's. It says whether that is detached."""
    header = header_message(make, local.keyframes[0].stamp_ns, frame_id)
    of_camera = header_message(make, local.keyframes[0].stamp_ns, camera_frame)
    cameras = {keyframe.camera for keyframe in local.keyframes} | {local.lens}
    infos = {camera: info_message(make, of_camera, camera) for camera in cameras}
    keyframes = [
        make(
            "mvloma_msgs/msg/PlacedKeyframe",
            run_id=keyframe.key.run_id,
            id=keyframe.key.id,
            stamp=time_message(make, keyframe.stamp_ns),
            camera=infos[keyframe.camera],
            map_from_camera=transform_message(make, keyframe.world_from_camera),
            inverse_depths=keyframe.inverse_depths.astype(np.float32),
            depth=float(keyframe.depth),
        )
        for keyframe in local.keyframes
    ]
    return make(
        "mvloma_msgs/msg/LocalMap",
        header=header,
        format_version=FORMAT_VERSION,
        revision=local.revision,
        metric=local.metric,
        lens=infos[local.lens],
        keyframes=keyframes,
        landmark_ids=local.landmarks.astype(np.ulonglong),
        positions=local.positions.astype(np.float32).ravel(),
        pixels=local.pixels.astype(np.float32).ravel(),
    )


def local_map_of(message: Any) -> LocalMap:
    keyframes = [
        Placed(
            Key(keyframe.run_id, keyframe.id),
            nanoseconds(keyframe.stamp),
            camera_from_info(keyframe.camera, rectified=False),
            pose_of_transform(keyframe.map_from_camera),
            np.array(keyframe.inverse_depths, np.float32),
            keyframe.depth,
        )
        for keyframe in message.keyframes
    ]
    return LocalMap(
        message.revision,
        message.metric,
        camera_from_info(message.lens, rectified=False),
        keyframes,
        np.array(message.landmark_ids, np.int64),
        np.array(message.positions, np.float64).reshape(-1, 3),
        np.array(message.pixels, np.float32).reshape(-1, 2),
        message.header.frame_id.removesuffix(UNSCALED).endswith(DETACHED),
    )
