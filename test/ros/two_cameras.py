"""Two matchers in two namespaces. One has only a calibration file and a mask, and gets compressed
images; the other's solver fails once, and then runs out of memory. Usage: FOLDER OUTPUT"""

import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from rig import FAST, Rig, read_frames, save

from mvloma_ros.io.messages.edges import edge_record
from mvloma_ros.ros.player import running_node

FAULTY = """
import sys, torch
from mvloma_ros.cli.main import main
from mvloma_ros.matching.star_matcher import StarMatcher
match = StarMatcher.match
faults = [None, ZeroDivisionError("boom"), None, torch.cuda.OutOfMemoryError()]
def faulty(*given):
    if faults and (fault := faults.pop(0)):
        raise fault
    return match(*given)
StarMatcher.match = faulty
main("run --ros-args -r __ns:=/rear -p model:=mvloma-xs -p keyframe_motion:=0".split())
"""
frames, found, mask = read_frames(sys.argv[1]), {}, Path(sys.argv[2]).with_name("mask.png")
cv2.imwrite(str(mask), np.repeat([255, 255, 0], 160 * 640).reshape(480, 640).astype(np.uint8))
settings = [*FAST, f"camera_file:={sys.argv[1]}/camera.yaml", f"mask:={mask}"]

with subprocess.Popen([sys.executable, "-c", FAULTY], stderr=subprocess.PIPE, text=True) as other:
    try:
        with running_node(settings, "/front") as player:
            player.close_camera()
            front, rear = Rig(player, "front/", "CompressedImage"), Rig(player, "rear/")
            front.start(frames[0])
            rear.start(frames[9])
            rear.send(frames[8])
            found["error"] = rear.status(lambda status: status["dropped_error"] == "1")
            stars = {"front": front.star(frames[2]), "rear": rear.star(frames[7])}
            found["split"] = [edge.status for edge in rear.star(frames[5]).edges]
            found["memory"] = rear.status(lambda status: status["memory_retries"] == "1")
            found["front_status"] = front.status()
            found["lowest_keypoint"] = max(stars["front"].center.keypoints[1::2])
            found |= {n: edge_record(s.edges[0]).model_dump(mode="json") for n, s in stars.items()}
    finally:
        other.send_signal(signal.SIGTERM)
    found["rear_log"] = other.stderr.read()
save(found)
