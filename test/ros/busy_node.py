"""Prints how many objects a node's process gains over 2000 callbacks."""

import gc
import signal
import sys
from itertools import count
from types import SimpleNamespace

from rclpy.node import Node

from mvloma_ros.ros.process import run_node


def make_node():
    node, ticks, objects = Node("busy"), count(), []

    def tick():
        if next(ticks) in (100, 2100):
            gc.collect()
            objects.append(len(gc.get_objects()))
            if len(objects) == 2:
                print(objects[1] - objects[0])
                signal.raise_signal(signal.SIGINT)

    node.create_timer(1e-4, tick)
    return node


sys.modules["mvloma_ros.ros.busy"] = SimpleNamespace(make_node=make_node)
run_node("busy", [])
