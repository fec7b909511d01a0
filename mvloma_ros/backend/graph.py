"""A pose graph that grows by stars, in parts that merge when a link joins them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice

from mvloma_ros.backend.links import doubt
from mvloma_ros.backend.optimiser import Constraint, optimised
from mvloma_ros.core.map import Link, Node
from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.core.published import Key, PublishedStar

_WINDOW = 10
"""How many of the newest keyframes each star moves."""


def predicted(link: Link, neighbor: Node) -> tuple[Pose, float]:
    """The pose and the unit that a link gives its centre, in the neighbour's part."""
    unit = neighbor.unit * link.ratio
    return neighbor.part_from_camera @ link.neighbor_from_center.scaled(unit), unit


class PoseGraph:
    def __init__(self, nodes: Mapping[Key, Node] | None = None, links: Iterable[Link] = ()) -> None:
        self.nodes = dict(nodes or {})
        self.origin = BODY_FROM_OPTICAL
        """Where the first camera is put."""
        self.parts: defaultdict[int, dict[Key, None]] = defaultdict(dict)
        for key, node in self.nodes.items():
            self.parts[node.part][key] = None
        self._metric_parts = {node.part for node in self.nodes.values() if node.metric}
        self._part_numbers = count(max(self.parts, default=-1) + 1)
        self._constraints: defaultdict[Key, list[Constraint]] = defaultdict(list)
        self._constrain(links)

    def is_metric(self, part: int) -> bool:
        return part in self._metric_parts

    def links(self, keys: Iterable[Key]) -> list[Link]:
        """Those with either end among `keys`."""
        return [constraint.link for constraint in self._touching(keys)]

    def add_star(self, star: PublishedStar, links: Sequence[Link], keep: int | None = None) -> None:
        """Place the centre, and any neighbour whose own star was never heard.

        Where parts merge, the part `keep`, or else the oldest, stays where it is.
        """
        linked = {link.neighbor for link in links}
        for edge in reversed(star.edges):
            if edge.neighbor in linked and edge.neighbor not in self.nodes:
                self._start_part(edge.neighbor, edge.stamp_ns, metric=False)
        self._start_part(star.center.key, star.center.stamp_ns, star.center.metric)
        self.add_links(links, keep)

    def add_links(self, links: Sequence[Link], keep: int | None = None, bend: bool = False) -> None:
        """Links of one centre. With `bend` the whole part gives way to them, not just its end."""
        if not links:
            return
        for link in sorted(links, key=doubt):
            self._merge(link, keep)
        added = self._constrain(links)
        part = self.nodes[links[0].center].part
        if bend:
            self._optimise(self.parts[part], firm=added)
            self.settle(part)
        else:
            newest = islice(reversed(self.nodes), _WINDOW)
            self._optimise([key for key in newest if self.nodes[key].part == part][::-1])

    def settle(self, part: int) -> None:
        """Optimise a whole part."""
        self._optimise(self.parts[part])

    def forget_oldest(self) -> Key:
        key = next(iter(self.nodes))
        part = self.nodes.pop(key).part
        for constraint in self._constraints.pop(key, ()):
            (other,) = {constraint.link.center, constraint.link.neighbor} - {key}
            self._constraints[other].remove(constraint)
        del self.parts[part][key]
        if not self.parts[part]:
            del self.parts[part]
            self._metric_parts.discard(part)
        return key

    def _start_part(self, key: Key, stamp_ns: int, metric: bool) -> None:
        """It starts where the camera last was, so that odometry does not jump."""
        last = next(reversed(self.nodes.values()), None)
        pose, unit = (last.part_from_camera, last.unit) if last else (self.origin, 1.0)
        part = next(self._part_numbers)
        self.nodes[key] = Node(stamp_ns, part, pose, 1.0 if metric else unit, metric)
        self.parts[part][key] = None
        if metric:
            self._metric_parts.add(part)

    def _merge(self, link: Link, keep: int | None) -> None:
        center, neighbor = self.nodes[link.center], self.nodes[link.neighbor]
        if center.part == neighbor.part:
            return
        pose, unit = predicted(link, neighbor)
        scale = unit / center.unit
        if self.is_metric(center.part) and self.is_metric(neighbor.part):
            scale = 1.0
        theirs_from_ours = pose @ center.part_from_camera.scaled(scale).inverse()
        kept, moved = sorted((center.part, neighbor.part), key=lambda p: (p != keep, p))
        if moved == neighbor.part:
            theirs_from_ours, scale = theirs_from_ours.inverse().scaled(1 / scale), 1 / scale
        self._move(moved, theirs_from_ours, scale, kept)
        self.parts[kept] |= self.parts.pop(moved)
        if self.is_metric(moved) and not self.is_metric(kept):
            # The part becomes metric, about its first camera.
            first = self.nodes[next(iter(self.parts[kept]))].part_from_camera
            self._move(kept, first @ first.scaled(1 / scale).inverse(), 1 / scale, kept)
            self._metric_parts.add(kept)
        self._metric_parts.discard(moved)

    def _move(self, part: int, new_from_old: Pose, scale: float, into: int) -> None:
        for key in self.parts[part]:
            node = self.nodes[key]
            pose = new_from_old @ node.part_from_camera.scaled(scale)
            self.nodes[key] = replace(
                node, part=into, part_from_camera=pose, unit=node.unit * scale
            )

    def _constrain(self, links: Iterable[Link]) -> list[Constraint]:
        added = [Constraint(link) for link in links]
        for constraint in added:
            for key in constraint.link.center, constraint.link.neighbor:
                self._constraints[key].append(constraint)
        return added

    def _touching(self, keys: Iterable[Key]) -> Iterable[Constraint]:
        return dict.fromkeys(c for key in keys for c in self._constraints.get(key, ()))

    def _optimise(self, free: Collection[Key], firm: Collection[Constraint] = ()) -> None:
        if constraints := self._touching(free):
            self.nodes.update(optimised(self.nodes, free, constraints, firm))
