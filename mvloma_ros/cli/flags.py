"""Command-line flags made from the settings schema, with one-line errors."""

import argparse
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter

from mvloma_ros.cli.main import COMMANDS
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import check_writable
from mvloma_ros.core.settings import AllSettings, AnySchema, Schema, Settings, parse_settings
from mvloma_ros.io.tables import read_yaml

_PREFIX = "setting:"


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(f"mvloma {command}", description=COMMANDS[command], allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def add_output(self, purpose: str, required: bool = True, default: Path | None = None) -> None:
        self.add_argument("--output", type=Path, required=required, default=default, help=purpose)
        self.add_argument("--overwrite", action="store_true", help="replace earlier results")

    def add_settings(self, schema: type[Schema]) -> None:
        group = self.add_argument_group("settings")
        group.add_argument("--config", type=Path, help="a YAML or ROS parameter file; flags win")
        for name, default, description in _leaves(schema):
            options: dict[str, Any] = {"metavar": "VALUE"}
            if isinstance(default, bool):
                options = {"action": argparse.BooleanOptionalAction}
            elif isinstance(default, tuple):
                options["nargs"] = "+"
            group.add_argument(
                f"--{name.replace('_', '-')}",
                dest=_PREFIX + name,
                default=argparse.SUPPRESS,
                help=description
                + (f" Default: {default}." if default not in ("", None, ()) else ""),
                **options,
            )


def _leaves(schema: type[Schema]) -> Iterator[tuple[str, Any, str]]:
    """Each setting's name, default and description. Those of a nested dataclass are dotted."""
    for name, field in schema.model_fields.items():
        if not dataclasses.is_dataclass(field.default):
            yield name, field.default, field.description or ""
            continue
        for inner, about in TypeAdapter(type(field.default)).json_schema()["properties"].items():
            yield f"{name}.{inner}", about["default"], about["description"]


def read_settings(schema: type[AnySchema], arguments: argparse.Namespace) -> AnySchema:
    return parse_settings(schema, given_settings(schema, arguments))


def given_settings(schema: type[Schema], arguments: argparse.Namespace) -> dict[str, Any]:
    """What the file and the flags say, without defaults."""
    values = _read_config(arguments.config) if arguments.config else {}
    if issubclass(schema, Settings):  # replay can use the robot's own parameter file
        for name in {"use_sim_time", *AllSettings.model_fields} - set(schema.model_fields):
            values.pop(name, None)
    for key, value in vars(arguments).items():
        if key.startswith(_PREFIX):
            outer, _, name = key.removeprefix(_PREFIX).rpartition(".")
            (values.setdefault(outer, {}) if outer else values)[name] = value
    return values


def _read_config(path: Path) -> dict[str, Any]:
    """Plain `name: value` lines, or our nodes' part of a ROS parameter file."""
    content = read_yaml(path)
    nodes = {n: v for n, v in content.items() if isinstance(v, dict) and "ros__parameters" in v}
    if not nodes:
        return content
    ours = [
        node
        for name, node in nodes.items()
        if name.endswith(("*", "star_matcher", "tracker", "loop_closure"))
    ]
    if not ours:
        raise InputError(
            f"{path} has no parameters for star_matcher or /**, only {', '.join(nodes)}"
        )
    return {name: value for node in ours for name, value in (node["ros__parameters"] or {}).items()}


def check_free(arguments: argparse.Namespace, *paths: Path) -> None:
    """Refuse, before any work, outputs that could not be written or would replace something."""
    for path in paths:
        blocker = next(parent for parent in path.absolute().parents if parent.exists())
        if not blocker.is_dir():
            raise InputError(f"{blocker} is a file, not a folder; choose another --output")
        check_writable(blocker)
        if path.is_dir():
            raise InputError(f"{path} is a folder; choose another --output")
        if path.exists() and path.stat().st_size and not arguments.overwrite:
            raise InputError(f"{path} exists; choose another --output, or add --overwrite")


@contextmanager
def needing_ros() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if not (error.name or "").endswith(("rclpy", "rcl_interfaces", "_msgs", "_srvs")):
            raise
        raise InputError(
            f"{error.name} is missing; source your colcon workspace or, on x86-64 Linux without "
            "ROS, install this package with its [ros] extra"
        ) from error
