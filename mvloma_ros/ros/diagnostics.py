"""One node's entry on /diagnostics, with its warnings and errors also in the log."""

import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_LOG_SECONDS = 5.0


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node, self._logged = node, -_LOG_SECONDS
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish(
        self, level: bytes, message: str, values: Mapping[str, object], hardware: str = ""
    ) -> None:
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_fully_qualified_name(),
            message=message,
            hardware_id=hardware,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
        if level != OK and time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            self._node.get_logger().warning(message)
