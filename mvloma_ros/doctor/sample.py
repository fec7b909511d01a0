"""As much of a stream of frames as the checks need, in bounded memory."""

from mvloma_ros.io.recordings.recording import Entry

_KEPT = 16


class Sample:
    """Every stamp, and a few evenly spread entries, which are not yet decoded."""

    def __init__(self) -> None:
        self.stamps_ns: list[int] = []
        self.entries: list[Entry] = []
        self._stride = 1

    def add(self, entry: Entry) -> None:
        if len(self.stamps_ns) % self._stride == 0:
            self.entries.append(entry)
        if len(self.entries) > _KEPT:
            self.entries, self._stride = self.entries[::2], 2 * self._stride
        self.stamps_ns.append(entry.stamp_ns)
