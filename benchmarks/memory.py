"""A process's memory, as Linux reports it."""

import re
from pathlib import Path


def mebibytes(field: str, process: int | str = "self") -> float:
    """`field` is VmRSS for what is resident now, or VmHWM for its peak."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024
