"""The settings schema as ROS parameters."""

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from mvloma_ros.config import NodeSettings, parse_settings, unknown_setting

_RCLPY_OWN = {"use_sim_time", "start_type_description_service"}


def declare_settings(node: Node) -> NodeSettings:
    """`node` must have been made with `automatically_declare_parameters_from_overrides`."""
    names = node.get_parameters_by_prefix("").keys() - _RCLPY_OWN
    given = {name: node.get_parameter(name).value for name in names}
    # A parameter file may be shared with other nodes, so a stranger is no reason to stop.
    for name in sorted(given.keys() - NodeSettings.model_fields.keys()):
        node.get_logger().warning(f"Ignoring {unknown_setting(NodeSettings, name)}")
        del given[name]
    settings = parse_settings(NodeSettings, given)
    for name, field in NodeSettings.model_fields.items():
        if name in given:
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(description=field.description, read_only=True)
        node.declare_parameter(name, getattr(settings, name), descriptor, ignore_override=True)
    return settings
