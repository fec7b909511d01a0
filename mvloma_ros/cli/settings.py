"""mvloma settings"""

import json
import textwrap
from collections.abc import Sequence

from mvloma_ros.cli.flags import Parser
from mvloma_ros.config import NodeSettings

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def parameter_file() -> str:
    """The text of config/star_matcher.yaml."""
    lines = ["# The defaults, as `mvloma settings` prints them.", "/**:", "  ros__parameters:"]
    for name, about in NodeSettings.model_json_schema()["properties"].items():
        allowed = [f"{sign} {about[key]}" for key, sign in _BOUNDS.items() if key in about]
        limits = ", ".join(about.get("enum", allowed))
        comment = about["description"] + (f" ({limits})" if limits else "")
        lines += textwrap.wrap(comment, 100, initial_indent="    # ", subsequent_indent="    # ")
        lines.append(f"    {name}: {json.dumps(about['default'])}")
    return "\n".join(lines) + "\n"


def main(words: Sequence[str]) -> None:
    Parser("settings").parse_args(words)
    print(parameter_file(), end="")
