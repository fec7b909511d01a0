"""The matcher's service, for a thread other than the executor's."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mvloma_msgs.srv import MatchStar
from rclpy.node import Node

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.star import Snapshot, Star
from mvloma_ros.io.messages.edges import star_of
from mvloma_ros.io.messages.snapshots import snapshot_message
from mvloma_ros.ros.convert import make_message

_PATIENCE_SECONDS = 120


class RemoteMatcher:
    def __init__(self, node: Node) -> None:
        self._client = node.create_client(MatchStar, "mvloma/match_star")

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> Star:
        return star_of(self._call(center, neighbors).star)

    def describe(self, snapshot: Snapshot) -> Snapshot:
        reply = self._call(snapshot, [])
        descriptor = np.array(reply.descriptor, np.float32)
        return replace(snapshot, descriptor=descriptor, descriptor_space=reply.descriptor_space)

    def _call(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> Any:
        first, *rest = (snapshot_message(make_message, s) for s in (center, *neighbors))
        future = self._client.call_async(MatchStar.Request(center=first, neighbors=rest))
        answered = threading.Event()
        future.add_done_callback(lambda _: answered.set())
        for _ in range(_PATIENCE_SECONDS):
            if answered.wait(1.0) or not self._client.service_is_ready():
                break
        if not future.done():
            self._client.remove_pending_request(future)
            raise InputError("mvloma/match_star did not answer; is the matcher running?")
        if not (reply := future.result()).success:
            raise InputError(f"the matcher refused a star: {reply.message}")
        return reply
