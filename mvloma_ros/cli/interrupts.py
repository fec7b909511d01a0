"""Ctrl-C and SIGTERM at a moment that leaves results whole."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class DeferredInterrupt:
    """Within it, both signals raise KeyboardInterrupt, but never inside `deferred`."""

    def __enter__(self) -> "DeferredInterrupt":
        self._busy = self._pending = False
        self._before = [signal.signal(number, self._on_signal) for number in _SIGNALS]
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in zip(_SIGNALS, self._before, strict=True):
            signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._busy = True
        try:
            yield
        finally:
            self._busy = False
        if self._pending:
            raise KeyboardInterrupt

    def _on_signal(self, *_: object) -> None:
        self._pending = True
        if not self._busy:
            raise KeyboardInterrupt
