"""Writing a file so that an interruption never leaves half of it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mvloma_ros.core.errors import InputError


def check_writable(folder: Path) -> None:
    """By trying, since permissions tell nothing of a read-only mount or a full disk."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise InputError(
            f"cannot write in {folder}: {error.strerror}; choose another folder"
        ) from error


@contextmanager
def appending(path: Path) -> Iterator[Callable[[str], None]]:
    """A new text file. Each text goes in whole or, if the disk is full, not at all."""

    def write(text: str) -> None:
        start, rest = file.tell(), memoryview(text.encode())
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            file.truncate(start)
            raise OSError(error.errno, error.strerror, str(path)) from error

    with path.open("wb", buffering=0) as file:
        yield write


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb") as written:  # or a power cut could keep the name and lose the data
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)
