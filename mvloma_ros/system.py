"""The order of the steps, written once for the nodes and for replay."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from mvloma_ros.core.local_map import LocalMap
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import MapSettings, SlamSettings
from mvloma_ros.core.star import Snapshot, Star
from mvloma_ros.core.tasks import Start, Task, run_now
from mvloma_ros.loops.closer import Loop, LoopCloser, Matcher
from mvloma_ros.loops.localizer import Localizer
from mvloma_ros.loops.relocalization import Hint, Relocalizer
from mvloma_ros.mapping import loading
from mvloma_ros.mapping.corrections import adopt
from mvloma_ros.mapping.global_adjustment import adjusted
from mvloma_ros.mapping.mapper import Mapper
from mvloma_ros.mapping.wheel_scale import WheelScale
from mvloma_ros.tracking.tracker import Tracker

logger = logging.getLogger(__name__)

# The whole map is adjusted when this share of it is new. Doubling keeps the cost a keyframe
# constant. After a small loop it is done sooner, and after a large one at once.
_NEW_SHARE, _NEW_SHARE_AFTER_LOOP = 0.5, 0.33
_FIRST_ADJUSTMENT = 16
"""Keyframes. Fewer have barely left the window, and show little of the lens."""
_STEPS, _FINAL_STEPS = 4, 12
"""Of a global adjustment. One that is not the last need only get near, since others follow."""


@dataclass(frozen=True)
class Update:
    """What the map has to tell after each change."""

    local_map: LocalMap
    suggested: list[Snapshot]
    """Older keyframes for the next star."""
    loops: Sequence[Loop] = ()


class BackEnd:
    """Mapping and loop closure. `start` runs its tasks, on the thread that calls its methods."""

    def __init__(
        self,
        settings: MapSettings,
        matcher: Matcher,
        announce: Callable[[Update], None],
        start: Start = run_now,
    ) -> None:
        self.mapper = Mapper(settings)
        self.closer = LoopCloser(settings, self.mapper, matcher)
        self._wheel_scale = WheelScale(self.mapper)
        self._announce, self._start = announce, start
        self._running: dict[str, Future[Any]] = {}
        self._due_share = _NEW_SHARE
        self._space = ""
        """Of the matcher's descriptors."""
        self._described = ""
        """The space that the loaded maps have been brought into, or are being."""

    @property
    def busy(self) -> list[str]:
        return [name for name, running in self._running.items() if not running.done()]

    def add(
        self,
        star: Star,
        snapshot: Snapshot | None,
        behind: bool = False,
        wheels: tuple[int, Pose] | None = None,
    ) -> None:
        """When it is `behind`, with other stars waiting, it does only what cannot be left.
        `wheels` are as `WheelScale` takes them."""
        mapper, closer = self.mapper, self.closer
        if not mapper.add(star, snapshot):
            return
        number = mapper.recent[-1]
        closer.since_search += 1
        if snapshot:
            closer.index.add(number, snapshot)
            self._space = snapshot.descriptor_space
        if not behind:
            mapper.adjust_window()
        self._wheel_scale.add(star.center.key, wheels)
        if behind:
            return
        self._tell()
        self._describe_if_needed()
        if closer.is_due(number):
            self._once("searching", self._search(number))
        new, size = len(mapper.unsettled), len(mapper.atlas.keyframes)
        if new >= self._due_share * size and size >= _FIRST_ADJUSTMENT:
            self._once("adjusting", self._adjust(_STEPS))

    def load(self, saved: Map) -> Task[int]:
        """Add a saved map. Gives how many keyframes were new."""
        numbers = yield from loading.load(self.mapper, saved)
        for number in numbers:
            if snapshot := self.mapper.atlas.keyframes[number].snapshot:
                self.closer.index.add(number, snapshot)
        self._described = ""
        self._running["merging"] = self._start(self._merge(numbers))
        self._describe_if_needed()
        return len(numbers)

    def settled(self) -> Task[Map]:
        """A copy for saving, after a global adjustment. If that fails, the map as it stands."""
        try:
            after = yield from self._adjust(_FINAL_STEPS, self.mapper.recent)
        except Exception:
            logger.exception("The final adjustment failed; poses stay as they were tracked")
            return self.mapper.atlas.copy()
        return after or self.mapper.without_redundant()

    def _once(self, name: str, task: Task[Any]) -> None:
        if name not in self.busy:
            self._running[name] = self._start(task)

    def _tell(self, loops: Sequence[Loop] = ()) -> None:
        if self.mapper.recent:
            suggested = self.mapper.suggestions()
            local = self.mapper.local_map(snapshot.keyframe.key for snapshot in suggested)
            self._announce(Update(local, suggested, loops))

    def _search(self, number: int) -> Task[None]:
        if loops := (yield from self.closer.search(number)):
            large = any(loop.large for loop in loops)
            self._due_share = 0 if large else min(self._due_share, _NEW_SHARE_AFTER_LOOP)
            self.mapper.adjust_window()
            self._tell(loops)

    def _merge(self, numbers: list[int]) -> Task[None]:
        self._tell((yield from self.closer.join_overlaps(numbers)))
        self._search_again()  # a parked camera sends no further keyframe

    def _describe_if_needed(self) -> None:
        if self.mapper.loaded and self._described != self._space:
            self._once("describing", self._describe(self._space))

    def _describe(self, space: str) -> Task[None]:
        self._described = space
        try:
            yield from self.closer.describe_again(list(self.mapper.atlas.keyframes), space)
        except Exception:
            self._described = ""  # the next keyframe tries again
            raise
        self._search_again()

    def _search_again(self) -> None:
        if self.mapper.recent:
            self._once("searching", self._search(self.mapper.recent[-1]))

    def _adjust(self, steps: int, also: Iterable[int] = ()) -> Task[Map | None]:
        """Gives the adjusted copy if the map could not take it on, having been bent meanwhile."""
        mapper, atlas = self.mapper, self.mapper.atlas
        before, bends, new = atlas.copy(), mapper.bends, set(mapper.unsettled)
        submaps = {atlas.keyframes[n].submap for n in (*new, *also) if n in atlas.keyframes}
        after = yield partial(adjusted, before, submaps, steps)
        if bends != mapper.bends:
            return after
        adopt(atlas, before, after)
        mapper.bent()
        mapper.unsettled -= new
        self._due_share = _NEW_SHARE
        self._tell()
        return None


class Localization(BackEnd):
    """The same steps for a map that stays as it was loaded."""

    def __init__(
        self,
        settings: MapSettings,
        matcher: Matcher,
        announce: Callable[[Update], None],
        start: Start = run_now,
    ) -> None:
        super().__init__(settings, matcher, announce, start)
        relocalizer = Relocalizer(settings, self.mapper, self.closer.index, matcher)
        self.localizer, self._interval = Localizer(self.mapper, relocalizer), settings.loop_interval
        self._wanted = False

    def add(
        self,
        star: Star,
        snapshot: Snapshot | None,
        behind: bool = False,
        wheels: tuple[int, Pose] | None = None,
    ) -> None:
        localizer = self.localizer
        localizer.add(star, snapshot)
        self._space = snapshot.descriptor_space if snapshot else self._space
        if behind:
            return
        self._tell()
        self._describe_if_needed()
        if not localizer.in_map or (localizer.unheld - 1) % self._interval == 0:
            self._search_again()

    def hint(self, hint: Hint) -> None:
        self.localizer.hint(hint)
        self._tell()
        self._search_again()

    def settled(self) -> Task[Map]:
        return (yield self.mapper.atlas.copy)

    def _tell(self, loops: Sequence[Loop] = ()) -> None:
        if self.localizer.newest:
            self._announce(Update(self.localizer.local_map(), self.localizer.suggestions()))

    def _search_again(self) -> None:
        self._wanted = True
        self._once("searching", self._relocalize())

    def _relocalize(self) -> Task[None]:
        """Again, if a newer keyframe or a hint has come meanwhile."""
        while self._wanted and (self.localizer.unheld or not self.localizer.in_map):
            self._wanted = False
            if (yield from self.localizer.search()):
                self._tell()


def back_end_for(settings: MapSettings) -> type[BackEnd]:
    return Localization if settings.localize else BackEnd


class Keyframes(Matcher, Protocol):
    """What the back end gets from the front end, and tells it."""

    def snapshot(self, star: Star) -> Snapshot: ...

    def suggest(self, snapshots: Sequence[Snapshot]) -> None: ...


class Slam:
    """The tracker and the back end, fed as the nodes feed each other, but with no delay or loss."""

    def __init__(self, front_end: Keyframes, settings: SlamSettings) -> None:
        self._front_end, self.tracker = front_end, Tracker(settings)
        self.back_end = back_end_for(settings)(settings, front_end, self._pass_on)
        self.local_map: LocalMap | None = None

    def load(self, saved: Map) -> None:
        run_now(self.back_end.load(saved))

    def add(self, star: Star) -> None:
        """The star that the front end has just made."""
        self.back_end.add(star, self._front_end.snapshot(star))

    def map(self) -> Map:
        return run_now(self.back_end.settled()).result()

    def _pass_on(self, update: Update) -> None:
        self.local_map = update.local_map
        self.tracker.take_up(update.local_map)
        self._front_end.suggest(update.suggested)
