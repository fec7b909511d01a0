"""A robot with one camera, whose wheels drift and publish odom -> base_link themselves.

Usage: OUTPUT
"""

from nav_msgs.msg import Odometry
from rig import save
from robot import Robot
from tf2_msgs.msg import TFMessage

from benchmarks.room import eased, lap, on_floor
from mvloma_ros.ros.convert import stamped_pose, tf_message
from mvloma_ros.ros.player import running_node

parameters = ["model:=mvloma-xs", "window:=5", "planar:=true", "wheel_odometry:=true"]
last, odom = lap([0])[0], on_floor(7, -2, 40)


def roll(stamp_ns, base):
    """It turns a tenth less than the robot does."""
    global last, odom
    step, last = (last.inverse() @ base).vector, base
    odom = odom @ on_floor(*step[:2], 0.9 * 57.296 * step[5])
    stamped = stamped_pose(stamp_ns, "odom", odom)
    message = Odometry(header=stamped.header, child_frame_id="base_link")
    message.pose.pose = stamped.pose
    wheels.publish(message)
    transforms.publish(tf_message(stamped.header, "base_link", odom))
    robot.pause(0.01)


with running_node([*parameters, "publish_tf:=true", "external_odom:=true"], slam=True) as player:
    robot = Robot(player, depth=False)
    wheels = player.create_publisher(Odometry, "wheel/odometry", 10)
    transforms = player.create_publisher(TFMessage, "/tf", 100)
    robot.until(lambda: wheels.get_subscription_count() == transforms.get_subscription_count() == 2)
    robot.drive("parked", lap([0] * 5), before=roll)
    robot.drive("driven", lap([*(0.3 * eased(50)), *[0.3] * 5]), before=roll)
    robot.drive("blind", lap(0.3 + 0.03 * eased(15)), blind=True, before=roll)
    save(robot.found())
