"""A node as a process: it outlives a callback's exception, and ends promptly when told to."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import Future, wait
from importlib import import_module
from pathlib import Path
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.process import release_memory

STEADY = Clock(clock_type=ClockType.STEADY_TIME)
"""For timers: a simulator's clock may stand still."""
_PROMPT_REPAIR = Path(__file__).with_name("prompt_repair.xml")
_RELEASE_SECONDS = 10.0
"""Seldom enough that faulting the pages in again costs nothing."""
_GRACE_SECONDS = 1.2
_REPLY_SECONDS = 0.3
"""For a service's answer to reach its caller."""
_promised: "set[Future[Any]]" = set()


def finish_before_exit(work: "Future[Any]") -> None:
    """The process spins on until this is done, though it is told to stop."""
    _promised.add(work)
    work.add_done_callback(_promised.discard)


def explain(error: BaseException) -> str:
    expected = isinstance(error, InputError | OSError)
    return str(error) if expected else "".join(traceback.format_exception(error))


def run_node(name: str, ros_arguments: Sequence[str]) -> None:
    """Spin the node of the module `name` until SIGINT or SIGTERM."""
    stopped = threading.Event()

    def end() -> None:
        while _promised:
            wait(_promised.copy())
            time.sleep(_REPLY_SECONDS)
        stopped.set()
        # A download, or a large model's star, cannot be broken off.
        time.sleep(_GRACE_SECONDS)
        wait(_promised.copy())
        os._exit(0)

    def stop(*_: object) -> None:
        # Under `ros2 launch`, Ctrl-C arrives twice: from the terminal, and again from launch.
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_IGN)
        if not _promised:
            stopped.set()
        threading.Thread(target=end, daemon=True).start()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if name == "tracker" and not any("DEFAULT_PROFILES_FILE" in key for key in os.environ):
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(_PROMPT_REPAIR)
    try:
        rclpy.init(args=[name, *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"cannot start ROS: {' '.join(str(error).split())}") from error
    node = import_module(f"mvloma_ros.ros.{name}").make_node()
    # Python runs signal handlers only between waits.
    node.create_timer(0.2, lambda: None, clock=STEADY)
    node.create_timer(_RELEASE_SECONDS, release_memory, clock=STEADY)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    # Not spin_until_future_complete, which leaks a callback at every spin.
    while not stopped.is_set():
        try:
            executor.spin_once()
        except Exception as error:
            node.get_logger().error(explain(error), throttle_duration_sec=5.0)
    node.destroy_node()
    rclpy.shutdown()
    # Unloading torch would take most of a second more.
    sys.stdout.flush()
    os._exit(0)
