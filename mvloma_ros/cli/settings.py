"""mvloma settings"""

import json
import textwrap
from collections.abc import Iterator, Sequence

from mvloma_ros.cli.flags import Parser
from mvloma_ros.core.settings import (
    TUNABLE,
    AllSettings,
    LoopClosureSettings,
    NodeSettings,
    Schema,
    TrackerSettings,
)

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_NODES: dict[str, type[Schema]] = {
    "star_matcher": NodeSettings,
    "tracker": TrackerSettings,
    "loop_closure": LoopClosureSettings,
}
_PREFACE = """# Settings

<!-- Written by `mvloma settings --markdown`. Change mvloma_ros/core/settings.py instead. -->

Each setting is a ROS parameter. The nodes share one file: copy
[config/star_matcher.yaml](../config/star_matcher.yaml) and launch with `params_file:=`. `mvloma
replay` takes that file with `--config`, and those settings that apply to it as flags.

A bad value stops the node at the start, and is refused by `ros2 param set`. A misspelt name is
ignored, and reported in the log with the nearest known one. Settings marked * can change while the
matcher runs; its others only while it is unconfigured.
"""


def _settings() -> Iterator[tuple[str, str, str, str, str]]:
    """Each one's nodes, name, default, allowed values and description."""
    for name, about in AllSettings.model_json_schema()["properties"].items():
        nodes = [node for node, schema in _NODES.items() if name in schema.model_fields]
        allowed = [f"{sign} {about[key]}" for key, sign in _BOUNDS.items() if key in about]
        yield (
            " and ".join(nodes),
            name,
            json.dumps(about["default"]),
            ", ".join(about.get("enum", allowed)),
            " ".join(about["description"].split()),
        )


def parameter_file() -> str:
    """The text of config/star_matcher.yaml."""
    lines = ["# The defaults, as `mvloma settings` prints them.", "/**:", "  ros__parameters:"]
    for _, name, default, limits, description in _settings():
        comment = description + (f" ({limits})" if limits else "")
        lines += textwrap.wrap(comment, 100, initial_indent="    # ", subsequent_indent="    # ")
        lines.append(f"    {name}: {default}")
    return "\n".join(lines) + "\n"


def manual_page() -> str:
    """The text of docs/settings.md."""
    tables: dict[str, str] = {}
    for nodes, name, default, limits, description in _settings():
        head = tables.get(
            nodes, f"\n## {nodes}\n\n| Name | Default | Range | |\n|---|---|---|---|\n"
        )
        mark = " *" * (name in TUNABLE)
        tables[nodes] = f"{head}| `{name}`{mark} | `{default}` | {limits} | {description} |\n"
    return _PREFACE + "".join(tables.values())


def main(words: Sequence[str]) -> None:
    parser = Parser("settings")
    parser.add_argument("--markdown", action="store_true", help="print the manual's page instead")
    print(manual_page() if parser.parse_args(words).markdown else parameter_file(), end="")
