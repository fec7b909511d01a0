"""mvloma_msgs/KeyframeRequest, in both directions."""

from typing import Any

import numpy as np

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.keyframe_request import KeyframeRequest
from mvloma_ros.io.messages.basics import Factory, header_message, nanoseconds, time_message

FORMAT_VERSION = 1


def request_message(make: Factory, request: KeyframeRequest, frame_id: str) -> Any:
    moving = np.empty((0, 0), np.uint8) if request.moving is None else request.moving
    return make(
        "mvloma_msgs/msg/KeyframeRequest",
        header=header_message(make, request.stamp_ns, frame_id),
        format_version=FORMAT_VERSION,
        since=time_message(make, request.since_ns),
        sure=request.sure,
        moving=moving.ravel(),
        columns=moving.shape[1],
    )


def request_of(message: Any) -> KeyframeRequest:
    cells, columns = np.array(message.moving, np.uint8).clip(0, 1), message.columns
    if len(cells) and (not columns or len(cells) % columns):
        raise InputError(f"a keyframe request has {len(cells)} cells, in rows of {columns}")
    return KeyframeRequest(
        nanoseconds(message.header.stamp),
        nanoseconds(message.since),
        sure=message.sure,
        moving=cells.reshape(-1, columns) if len(cells) else None,
    )
