"""The settings schema as ROS parameters."""

from collections.abc import Callable, Collection
from typing import Any, Generic

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import AllSettings, AnySchema, parse_settings, unknown_setting

_RCLPY_OWN = {"use_sim_time", "start_type_description_service"}


class Parameters(Generic[AnySchema]):
    """`node` must have been made with `automatically_declare_parameters_from_overrides`.

    `changeable` gives the names that may be set at that moment.
    """

    def __init__(
        self, node: Node, schema: type[AnySchema], changeable: Callable[[], Collection[str]] = set
    ) -> None:
        self._schema, self._changeable = schema, changeable
        names = node.get_parameters_by_prefix("").keys() - _RCLPY_OWN
        # A parameter file may be shared with other nodes, so a stranger is no reason to stop.
        self.unknown = [
            unknown_setting(AllSettings, name)
            for name in sorted(names - AllSettings.model_fields.keys())
        ]
        for problem in self.unknown:
            node.get_logger().warning(f"Ignoring {problem}")
        given = {
            name: node.get_parameter(name).value for name in names & schema.model_fields.keys()
        }
        self.settings = parse_settings(schema, given)
        for name in names:  # or setting a stranger would seem to work
            node.undeclare_parameter(name)
        for name, field in schema.model_fields.items():
            # Dynamic typing lets 3 stand for 3.0. The schema does the checking.
            descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True)
            node.declare_parameter(
                name, getattr(self.settings, name), descriptor, ignore_override=True
            )
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> Any:
        wanted = {p.name: p.value for p in parameters if p.name not in _RCLPY_OWN}
        try:
            settings = parse_settings(self._schema, self.settings.model_dump() | wanted)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        changed = {
            name for name in wanted if getattr(settings, name) != getattr(self.settings, name)
        }
        if fixed := sorted(changed - set(self._changeable())):
            reason = (
                f"{', '.join(fixed)} cannot change now; start the node again with the new value"
            )
            return SetParametersResult(successful=False, reason=reason)
        self.settings = settings
        return SetParametersResult(successful=True)
