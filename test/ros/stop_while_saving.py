"""Sends loop closure SIGTERM in the middle of a slow save_map. Usage: MAP OUTPUT"""

import subprocess
import sys
from pathlib import Path

import rclpy
from rig import save

from mvloma_ros.ros.convert import message_type

SLOW_DISK = """
import sys, time, numpy
from mvloma_ros.cli.main import main
savez = numpy.savez
numpy.savez = lambda *given, **arrays: time.sleep(3) or savez(*given, **arrays)
main(["run", "--node", "loop_closure", "--ros-args", "-p", f"load_map:={sys.argv[1]}"])
"""
(folder := Path(sys.argv[2]).with_name("maps")).mkdir()
rclpy.init(args=[])
node = rclpy.create_node("operator")
client = node.create_client(message_type("mvloma_msgs/srv/MapFile"), "mvloma/save_map")
with subprocess.Popen([sys.executable, "-c", SLOW_DISK, sys.argv[1]]) as loop_closure:
    try:
        assert client.wait_for_service(60)
        reply = client.call_async(client.srv_type.Request(path=str(folder / "site.map")))
        while not (any(folder.glob(".*.partial")) or reply.done()):
            rclpy.spin_once(node, timeout_sec=0.05)
    finally:
        loop_closure.terminate()
    rclpy.spin_until_future_complete(node, reply, timeout_sec=20)
save(
    {
        "saved": reply.done() and reply.result().success,
        "exit_code": loop_closure.returncode,
        "files": [str(path) for path in folder.iterdir()],
    }
)
