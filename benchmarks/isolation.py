"""Keeping DDS off the network."""

import os
import sys

from mvloma_ros.networks.catalogue import Model


def isolated(*words: object) -> list[str]:
    """The command that runs Python with these arguments in a namespace with only loopback."""
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    script = 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"'
    return [*unshare, "sh", "-c", script, "sh", sys.executable, *map(str, words)]


def fetch_weights(model: str) -> None:
    """In that namespace, nothing can be downloaded."""
    for file in Model.find(model).downloads():
        file.find(None)
