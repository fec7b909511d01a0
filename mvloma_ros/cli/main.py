"""The `mvloma` command. Each subcommand's module is imported only when it runs."""

import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from mvloma_ros import __version__
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.process import tune_process

COMMANDS = {
    "demo": "send a rendered sequence through the real node, and score its edges",
    "run": "start the star_matcher node, or with --slam all three; takes --ros-args",
    "replay": "find the edges and the trajectory of a bag, a folder or a video",
    "match": "match given stars, or a centre image against its neighbours",
    "evaluate": "score edges against ground truth",
    "export": "write a saved map as a TUM trajectory and a COLMAP model",
    "migrate": "rewrite a bag of an earlier release's messages, for today's nodes",
    "train": "train a model, or adapt one to a recording of your camera",
    "doctor": "check the install, the model, and a recording or the live topics",
    "download": "fetch the weights that models need, for a robot without internet",
    "textures": "collect photographs for training from Debian packages",
    "settings": "print the nodes' parameter file, with defaults and descriptions",
}
_USAGE = "\n".join(
    [
        "usage: mvloma COMMAND [--help]\n",
        *(f"  {name:10}{purpose}" for name, purpose in COMMANDS.items()),
    ]
)


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else _USAGE)
        return 0
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mvloma_ros").setLevel(logging.INFO)
    tune_process()
    # As Ctrl-C, so that scratch files are cleaned up. The nodes set their own handler.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if name not in COMMANDS:
            raise InputError(f"no command '{name}'; use {', '.join(COMMANDS)}")
        import_module(f"mvloma_ros.cli.{name}").main(rest)
    except (InputError, OSError) as error:
        print(f"mvloma: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0
