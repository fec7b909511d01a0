"""The reprojection model, for a star, a window of keyframes and a whole map alike.

A landmark is a ray r of its host view over an inverse depth q. In homogeneous form it reaches a
target view as p = R r + q t, which stays finite at infinity (Civera et al., 2008). The lens is
linearised about the observed ray, so the error in sigmas is W p / (n . p), whatever the lens model:
n is the normal of the plane through that ray's tip, and W the pixel's Jacobian there, over sigma.

A twist x = (v, w) moves a point by x(p) = w x p + q v. A rolling shutter is one twist s for each
view, the motion during the readout of one focal length of rows (Albl et al., 2015). A point seen at
row y, in focal lengths below the axis, is then p + y s(p). In the host that is undone:

    p = T (r - y_host s_host(r)),    p <- p + y_target s_target(p)

With J the error's Jacobian by a twist of the target, that of the host's pose is -J Ad(T), and each
shutter's is its pose's times the row. Terms of second order in the shutters are left out.

A small change of the lens changes the host's r and the target's W. W must follow it in full: were
only its ray to move, a lens that shrinks the image would seem to shrink the noise, and would win.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from mvloma_ros.core.camera import LENS_TERMS
from mvloma_ros.core.pose import Array, cross_matrices
from mvloma_ros.geometry.observations import MIN_DEPTH, on_planes

Indices = NDArray[np.intp]
Floats = NDArray[Any]
"""Of either precision."""
MAX_ROW = 2.0
"""In focal lengths. A pinhole's rays near 90 degrees would otherwise get any row."""


@dataclass(frozen=True)
class Measurements:
    """N observations of landmarks, none of them in its host. They set the precision of the work."""

    hosts: Indices
    targets: Indices
    landmarks: Indices
    rays: Floats
    """[N, 3] in the host."""
    host_rows: Floats
    normals: Floats
    """[N, 3]; this and the next two are as in `Observations`."""
    whiten: Floats
    to_row: Floats
    sensed: Floats | None = None
    """[N, 2]: the target's measured inverse depth, and one over its sigma, or 0 if it has none."""
    whiten_by_lens: Floats | None = None
    """[N, 2, 3, LENS_TERMS]: how the target's lens changes `whiten`."""
    ray_by_lens: Floats | None = None
    """[N, 3, LENS_TERMS]: how the host's lens moves the ray of a fixed pixel."""


@dataclass(frozen=True)
class Unknowns:
    poses: Array
    """[V, 3, 4] camera from world."""
    shutters: Array
    """[V, 6]."""
    lenses: Array
    """[V, LENS_TERMS]: the change since the measurements were made."""
    inverse_depths: Array

    def moved(self, step: Array, depth_step: Array) -> "Unknowns":
        """`step` [V, 12 + LENS_TERMS] holds each view's pose twist, shutter and lens."""
        poses = Rotation.from_rotvec(step[:, 3:6]).as_matrix() @ self.poses
        poses[:, :, 3] += step[:, :3]
        depths = np.maximum(self.inverse_depths + depth_step, 0)
        return Unknowns(poses, self.shutters + step[:, 6:12], self.lenses + step[:, 12:], depths)


@dataclass(frozen=True)
class Fit:
    """Arrays of observations end in [P, C], as `Reprojection` lays them out."""

    unknowns: Unknowns
    relative: Array
    """[P, 3, 4] target from host."""
    inverse_depths: Floats
    whiten: Floats
    points: Floats
    """[3, P, C]: p."""
    depths: Floats
    """n . p."""
    errors: Floats
    """[2 or 3, P, C] in sigmas: along x, along y, and of the sensed inverse depth."""
    squared_errors: Floats
    """Of the pixel."""


class Reprojection:
    """The observations of one pair of views fill P chunks of C, so that NumPy works in batches.

    Padding has no error and no Jacobian.
    """

    def __init__(self, given: Measurements, moving: NDArray[np.bool_]) -> None:
        """Pairs with a view that is `moving` [V] come first, in `active` chunks."""
        still = ~(moving[given.hosts] | moving[given.targets])
        pairs = (still * len(moving) + given.hosts) * len(moving) + given.targets
        order = np.argsort(pairs, kind="stable")
        starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        counts = np.diff(starts, append=len(order))
        # Wide chunks are faster, and waste more on padding.
        width = int(np.clip(8 * round(len(order) / max(len(starts), 1) / 16), 8, 64))
        chunks = -(-counts // width)
        self.slots = np.empty(len(order), np.intp)
        """Where each of the N lies in the flattened layout."""
        first_slots = width * (np.cumsum(chunks) - chunks)
        self.slots[order] = np.arange(len(order)) + np.repeat(first_slots - starts, counts)
        first = np.repeat(order[starts], chunks)
        source, real = np.repeat(first, width), np.zeros(len(first) * width, given.rays.dtype)
        source[self.slots], real[self.slots] = np.arange(len(order)), 1
        self.real = real.reshape(-1, width)
        self.hosts, self.targets = given.hosts[first], given.targets[first]
        self.active = int((~still[first]).sum())

        def laid_out(values: NDArray[Any]) -> NDArray[Any]:
            chosen = np.ascontiguousarray(values.take(source, 0).T)
            return chosen.reshape(*chosen.shape[:-1], *self.real.shape)

        self.landmarks, self._rays = laid_out(given.landmarks), laid_out(given.rays)
        self._host_rows = laid_out(given.host_rows).clip(-MAX_ROW, MAX_ROW)
        self._normals, self._to_row = laid_out(given.normals), laid_out(given.to_row)
        self._whiten = laid_out(given.whiten) * self.real
        self._sensed = None if given.sensed is None else laid_out(given.sensed) * self.real
        self._lens = None
        if given.whiten_by_lens is not None and given.ray_by_lens is not None:
            self._lens = laid_out(given.whiten_by_lens) * self.real, laid_out(given.ray_by_lens)

    def in_order(self, values: Floats) -> Floats:
        """[..., P, C] -> [..., N], as the measurements were given."""
        return values.reshape(*values.shape[:-2], -1)[..., self.slots]

    def evaluate(self, unknowns: Unknowns) -> Fit:
        dtype, hosts = self.real.dtype, unknowns.poses[self.hosts]
        relative = unknowns.poses[self.targets]
        relative[:, :, :3] = relative[:, :, :3] @ hosts[:, :, :3].transpose(0, 2, 1)
        relative[:, :, 3:] -= relative[:, :, :3] @ hosts[:, :, 3:]
        shutters = unknowns.shutters
        motions = np.concatenate([cross_matrices(shutters[:, 3:]), shutters[:, :3, None]], axis=2)
        of_target = motions[self.targets, :, :3] @ relative
        of_target[:, :, 3] += shutters[self.targets, :3]
        maps = np.concatenate([relative, of_target, relative[:, :, :3] @ motions[self.hosts]], 1)
        source = np.empty((4, *self.real.shape), dtype)
        source[:3], source[3] = self._rays, unknowns.inverse_depths[self.landmarks]
        whiten = self._whiten
        if self._lens:
            of_hosts, of_targets = (
                unknowns.lenses[v].astype(dtype) for v in (self.hosts, self.targets)
            )
            of_hosts[:, 0] /= 1 + of_hosts[:, 0]  # a ray goes with one over the focal length
            source[:3] += np.einsum("qipc,pq->ipc", self._lens[1], of_hosts)
            whiten = whiten + np.einsum("qjipc,pq->jipc", self._lens[0], of_targets)
        parts = _per_chunk(maps.astype(dtype), source)
        points = parts[:3] - self._host_rows * parts[6:]
        # The predicted row: with the seen one, squashing the image would shrink the noise too.
        points += self._rows(points, self._depths(points)) * parts[3:6]
        depths = self._depths(points)
        errors = on_planes(np.einsum("jipc,jpc->ipc", whiten, points), depths) * self.real
        squared = errors[0] ** 2 + errors[1] ** 2
        if self._sensed is not None:
            gaps = (source[3] / depths - self._sensed[0]) * self._sensed[1]
            errors = np.concatenate([errors, gaps[None]])
        return Fit(unknowns, relative, source[3], whiten, points, depths, errors, squared)

    def jacobians(self, fit: Fit, roots: Floats) -> tuple[Array, Floats]:
        """Of `fit.errors`, each times its entry in `roots`.

        The first, [active, 24 or 24 + 2 LENS_TERMS, rows, C], is by the target's pose, the host's,
        the target's shutter, the host's, the target's lens and the host's. The second is by the
        landmark's inverse depth, and has the shape of the errors.
        """
        dtype, scale, active = self.real.dtype, roots / fit.depths, slice(self.active)
        by_point = np.empty((3, *fit.errors.shape), dtype)
        by_point[:, :2] = (fit.whiten - self._normals[:, None] * fit.errors[:2]) * scale[:2]
        if self._sensed is not None:
            by_point[:, 2] = self._normals * (
                -self._sensed[1] * scale[2] * fit.inverse_depths / fit.depths
            )
        by_depth = np.einsum("jipc,pj->ipc", by_point, fit.relative[:, :, 3].astype(dtype))
        if self._sensed is not None:
            by_depth[2] += self._sensed[1] * scale[2]

        (dx, dy, dz), (x, y, z) = by_point[:, :, active], fit.points[:, active]
        q, relative = fit.inverse_depths[active], fit.relative[active]
        by_twist = dx * q, dy * q, dz * q, y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
        shape = self.active, 24 + 2 * LENS_TERMS * bool(self._lens), *fit.errors.shape[::2]
        by_views = np.empty(shape)
        for column, values in enumerate(by_twist):
            by_views[:, column] = values.transpose(1, 0, 2)
        flat = by_views.reshape(*shape[:2], shape[2] * shape[3])
        np.matmul(-_adjoints(relative).transpose(0, 2, 1), flat[:, :6], out=flat[:, 6:12])
        for start, rows in (0, self._rows(fit.points, fit.depths)), (6, self._host_rows):
            rows = np.tile(rows[active].astype(np.float64), shape[2])[:, None]
            np.multiply(flat[:, start : start + 6], rows, out=flat[:, start + 12 : start + 18])
        if self._lens:
            of_target = np.einsum("qjipc,jpc->qipc", self._lens[0], fit.points) * scale[:2]
            by_views[:, 24:-LENS_TERMS, :2] = of_target[:, :, active].transpose(2, 0, 1, 3)
            by_views[:, 24:-LENS_TERMS, 2:] = 0
            for term, motion in enumerate(self._lens[1], start=24 + LENS_TERMS):
                rotated = _per_chunk(relative[:, :, :3].astype(dtype), motion[:, active])
                by_views[:, term] = np.einsum("jipc,jpc->pic", by_point[:, :, active], rotated)
            by_views[:, -LENS_TERMS] /= (1 + fit.unknowns.lenses[self.hosts[active], :1, None]) ** 2
        return by_views, by_depth

    def _depths(self, points: Floats) -> Floats:
        return np.maximum(np.einsum("jpc,jpc->pc", self._normals, points), MIN_DEPTH)

    def _rows(self, points: Floats, depths: Floats) -> Floats:
        return np.clip(np.einsum("jpc,jpc->pc", self._to_row, points) / depths, -MAX_ROW, MAX_ROW)


def _per_chunk(matrices: Floats, vectors: Floats) -> Floats:
    """[P, i, j] and [j, P, C] -> [i, P, C]."""
    products = np.empty((matrices.shape[1], *vectors.shape[1:]), vectors.dtype)
    np.matmul(matrices, vectors.transpose(1, 0, 2), out=products.transpose(1, 0, 2))
    return products


def _adjoints(poses: Array) -> Array:
    """[P, 6, 6]: they turn a twist of the host's frame into one of the target's."""
    adjoints = np.zeros((len(poses), 6, 6))
    adjoints[:, :3, :3] = adjoints[:, 3:, 3:] = poses[:, :, :3]
    adjoints[:, :3, 3:] = cross_matrices(poses[:, :, 3]) @ poses[:, :, :3]
    return adjoints
