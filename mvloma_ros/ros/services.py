"""Answering a service from another thread, without holding up the executor."""

from concurrent.futures import Future
from typing import Any

import rclpy.task
from rclpy.node import Node

from mvloma_ros.core.errors import InputError
from mvloma_ros.ros.process import explain


def refused(response: Any, cause: str) -> Any:
    response.success, response.message = False, cause
    return response


async def finished(node: Node, work: "Future[Any]", response: Any) -> Any:
    """`work` fills in the response. The service's callback group must be reentrant."""
    done, executor = rclpy.task.Future(), node.executor
    assert executor is not None

    def wake(_: object) -> None:
        done.set_result(None)
        executor.wake()

    work.add_done_callback(wake)
    await done
    if (error := work.exception()) is None:
        return response
    if not isinstance(error, InputError | OSError):
        node.get_logger().error(explain(error))
    return refused(response, str(error))
