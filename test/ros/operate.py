"""Takes one matcher through faults, services and its lifecycle. Usage: FOLDER OUTPUT"""

import signal
import sys
from dataclasses import replace

import cv2
import numpy as np
from lifecycle_msgs.msg import Transition
from mvloma_msgs.msg import Snapshot
from rig import FAST, Rig, read_frames, save

from mvloma_ros.io.messages.edges import edge_record
from mvloma_ros.ros.convert import camera_messages, make_message
from mvloma_ros.ros.player import running_node

MATCH = "mvloma/match_star", "mvloma_msgs/srv/MatchStar"
frames, found = read_frames(sys.argv[1]), {}


def transition(label):
    wanted = Transition(id=getattr(Transition, f"TRANSITION_{label.upper()}"))
    return rig.call(
        "star_matcher/change_state", "lifecycle_msgs/srv/ChangeState", transition=wanted
    ).success


def records(star):
    return [edge_record(edge).model_dump(mode="json") for edge in star.edges]


def bare(frame):
    """A snapshot as a user would make it, from an image and its calibration alone."""
    jpeg = make_message(
        "sensor_msgs/msg/CompressedImage", data=cv2.imencode(".png", frame.image)[1]
    )
    return Snapshot(camera=camera_messages(frame)[1], image=jpeg)


def dropped(cause, spoil=None, **how):
    rig.send(frames[2], spoil, **how)
    found[cause] = rig.status(lambda status: status[f"dropped_{cause}"] != "0")


with running_node(
    [*FAST, "autostart:=false", "use_sim_time:=true", "windw:=3", "model:=no-such"]
) as player:
    rig = Rig(player)
    found["activate_too_early"] = transition("activate")
    found["configure_badly"] = transition("configure"), rig.status()
    found["model_while_unconfigured"] = rig.set("model", "mvloma-xs")
    found["started"] = transition("configure"), transition("activate")
    found["silent"] = rig.status(
        lambda status: status["level"] and "nothing on" in status["message"]
    )
    snapshots = rig.hear("mvloma/keyframes", "mvloma_msgs/msg/Snapshot")

    dropped("uncalibrated", lambda image, info: setattr(info, "k", np.zeros(9)))
    rig.start(frames[0])
    rig.star(frames[1])
    dropped("damaged", lambda image, info: setattr(image, "data", image.data[:100]))
    dropped("wrong_size", lambda image, info: setattr(info, "width", 800))
    dropped(
        "too_large",
        lambda image, info: [setattr(image, side, 2**15) for side in ("width", "height")],
    )
    dropped("out_of_order", step_ns=-5 * 10**8)
    rig.stamp_ns += 10**9
    rig.send(replace(frames[2], image=0 * frames[2].image))
    found["blank"] = rig.status(lambda status: status["blank"] == "1")
    pictures = rig.hear("mvloma/star_picture", "sensor_msgs/msg/Image")
    found["after_faults"] = records(rig.star(frames[2]))
    rig.until(lambda: pictures)
    found["picture"] = pictures[0].encoding, pictures[0].width, int(np.std(pictures[0].data))

    settings = [("window", 1), ("inlier_threshold", "wide"), ("model", "mvloma-s"), ("windw", 3)]
    found["refused"] = [rig.set(*setting) for setting in settings]
    found["tuned"] = [
        rig.set("window", 2),
        rig.set("inlier_threshold", 3),
        rig.set("max_keypoints", 300),
    ]
    star = rig.star(frames[3])
    found["after_tuning"] = len(star.edges), len(star.center.inverse_depths)
    rig.set("max_keypoints", 1024)

    rig.call("star_matcher/pause", "std_srvs/srv/SetBool", data=True)
    dropped("paused")
    rig.call("star_matcher/pause", "std_srvs/srv/SetBool", data=False)
    rig.call("star_matcher/reset", "std_srvs/srv/Trigger")
    rig.start(frames[4])
    found["after_reset"] = records(rig.star(frames[5]))
    rig.start(frames[6], step_ns=-5 * 10**9)
    found["after_jump"] = records(rig.star(frames[7]))

    reply = rig.call(*MATCH, center=snapshots[2], neighbors=[snapshots[1], snapshots[0]])
    found["recalled"], found["descriptor"] = (
        records(reply.star),
        np.dot(reply.descriptor, snapshots[2].descriptor),
    )
    edge = reply.star.edges[0]
    named = np.reshape(snapshots[1].keyframe.keypoints, (-1, 2))[edge.neighbor_indices]
    found["index_gap"] = float(np.abs(named.ravel() - edge.neighbor_pixels).max())
    found["bare"] = records(
        rig.call(*MATCH, center=bare(frames[2]), neighbors=[bare(frames[0])]).star
    )
    broken = bare(frames[0])
    broken.image.data = broken.image.data[:500]
    found["bad_requests"] = [
        rig.call(*MATCH, center=snapshots[0], neighbors=others).message
        for others in ([Snapshot()] * 32, [Snapshot()], [broken])
    ]
    many = [bare(replace(frames[n % 10], image=frames[n % 10].image // 2 + n)) for n in range(31)]
    long = rig.request(*MATCH, center=snapshots[2], neighbors=many)
    rig.pause(0.3)
    rig.star(frames[8])
    found["live_went_first"] = not long.done()
    flood = [rig.request(*MATCH, center=snapshots[2]) for _ in range(5)]
    rig.until(lambda: all(future.done() for future in (long, *flood)))
    found["long"], found["flood"] = (
        len(long.result().star.edges),
        [f.result().message for f in flood],
    )

    found["account"] = rig.status()
    found["stopped"] = transition("deactivate"), rig.call(*MATCH).message, transition("cleanup")
    found["restarted"] = transition("configure"), transition("activate")
    rig.pause(0.5)
    rig.start(frames[0])
    found["after_restart"] = records(rig.star(frames[1]))
    rig.send(frames[2])
    player.matcher.send_signal(signal.SIGINT)
    found["exit_code"] = player.matcher.wait(30)
save(found)
