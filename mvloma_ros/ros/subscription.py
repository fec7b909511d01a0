"""A subscription that follows its publisher's message type and QoS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from mvloma_ros.io.images.decoding import is_ours
from mvloma_ros.ros.convert import message_type


@dataclass(frozen=True)
class _Terms:
    type_name: str
    reliable: bool
    latched: bool


class FollowingSubscription:
    """No fixed QoS suits every camera: a reliable subscriber hears nothing from a best-effort
    publisher, and a best-effort one loses most large images of a reliable publisher."""

    def __init__(
        self,
        node: Node,
        name: str,
        types: Sequence[str],
        callback: Callable[[Any], None],
        reliability: str,
    ) -> None:
        self._node, self._name, self._types = node, name, types
        self._callback, self._reliability = callback, reliability
        self.topic: str = node.resolve_topic_name(name)
        likely = types[-1] if self.topic.endswith(("/compressed", "/compressedDepth")) else types[0]
        self._subscribe(_Terms(likely, reliable=reliability != "best_effort", latched=False))

    def follow(self) -> None:
        """Call this regularly."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        usable = [publisher for publisher in publishers if publisher.topic_type in self._types]
        if not usable:
            return
        offers = [publisher.qos_profile for publisher in usable]
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        terms = _Terms(
            usable[0].topic_type,
            reliable if self._reliability == "auto" else self._reliability == "reliable",
            all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers),
        )
        if terms != self._terms:
            self.close()
            self._subscribe(terms)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def alternatives(self) -> list[str]:
        """The other topics of a suitable type."""
        topics = self._node.get_topic_names_and_types()
        return [
            name
            for name, types in topics
            if name != self.topic
            and not is_ours(name)
            and set(types) & set(self._types)
            and self._node.count_publishers(name)
        ]

    def _subscribe(self, terms: _Terms) -> None:
        qos = QoSProfile(depth=5)
        if not terms.reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if terms.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        self._terms = terms
        # rclpy would warn of a publisher that does not fit these terms, which `follow` then mends.
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._subscription = self._node.create_subscription(
            message_type(terms.type_name), self._name, self._callback, qos, event_callbacks=quiet
        )
