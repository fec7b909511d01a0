"""Rigid transforms. One named `a_from_b` maps points of frame b into frame a."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Pose:
    """X_a = rotation @ X_b + translation."""

    rotation: Array
    translation: Array

    @classmethod
    def identity(cls) -> "Pose":
        return cls(np.eye(3), np.zeros(3))

    @classmethod
    def from_quat_xyzw(cls, quat_xyzw: ArrayLike, translation: ArrayLike) -> "Pose":
        return cls(Rotation.from_quat(quat_xyzw).as_matrix(), np.asarray(translation, np.float64))

    @classmethod
    def from_matrix(cls, matrix: Array) -> "Pose":
        return cls(matrix[:3, :3], matrix[:3, 3])

    @classmethod
    def from_vector(cls, vector: ArrayLike) -> "Pose":
        """[6]: a translation and a rotation vector."""
        vector = np.asarray(vector, np.float64)
        return cls(np.asarray(cv2.Rodrigues(vector[3:])[0], np.float64), vector[:3])

    @property
    def vector(self) -> Array:
        return np.concatenate([self.translation, cv2.Rodrigues(self.rotation)[0].ravel()])

    @property
    def matrix(self) -> Array:
        """[3, 4]."""
        return np.concatenate([self.rotation, self.translation[:, None]], axis=1)

    @property
    def quat_xyzw(self) -> Array:
        return Rotation.from_matrix(self.rotation).as_quat(canonical=True)

    def inverse(self) -> "Pose":
        return Pose(self.rotation.T, -self.rotation.T @ self.translation)

    def apply(self, points: Array) -> Array:
        """Points [N, 3] of frame b, in frame a."""
        return points @ self.rotation.T + self.translation

    def scaled(self, factor: float) -> "Pose":
        return Pose(self.rotation, self.translation * factor)

    def normalised(self) -> "Pose":
        """Without the rounding errors that a chain of products leaves in the rotation."""
        rotation = self.rotation
        return Pose(1.5 * rotation - 0.5 * rotation @ rotation.T @ rotation, self.translation)

    def towards(self, other: "Pose", share: float) -> "Pose":
        """That share of the way, along a straight line and about one axis."""
        return self @ Pose.from_vector(share * (self.inverse() @ other).vector)

    def distance_to(self, other: "Pose") -> float:
        return float(np.linalg.norm(self.translation - other.translation))

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(
            self.rotation @ other.rotation, self.rotation @ other.translation + self.translation
        )

    def difference(self, other: "Pose") -> Array:
        """[6]: the shift and the rotation, on frame a's axes, that take `other` to this pose."""
        rotation = Rotation.from_matrix(self.rotation @ other.rotation.T).as_rotvec()
        return np.concatenate([self.translation - other.translation, rotation])

    def rotation_angle_to(self, other: "Pose") -> float:
        """In degrees."""
        chord = np.linalg.norm(self.rotation - other.rotation) / 8**0.5
        return float(np.degrees(2 * np.arcsin(min(chord, 1.0))))

    def direction_angle_to(self, other: "Pose") -> float:
        """Between the translations, in degrees, sign counted; 180 if either is zero."""
        if not (self.translation.any() and other.translation.any()):
            return 180.0
        return float(angles_between(self.translation, other.translation))

    def angle_to(self, other: "Pose") -> float:
        """The larger of the two angles, in degrees."""
        return max(self.rotation_angle_to(other), self.direction_angle_to(other))


BODY_FROM_OPTICAL = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
"""From x right, y down, z forward to x forward, y left, z up (REP 103)."""


def angles_between(a: Array, b: Array) -> Array:
    """Vectors [..., 3] of any length -> degrees."""
    a, b = directions(a), directions(b)
    return np.degrees(2 * np.arctan2(_lengths(a - b), _lengths(a + b)))


def directions(vectors: Array) -> Array:
    """[..., 3], each at unit length."""
    return vectors / _lengths(vectors)[..., None]


def cross_matrices(vectors: Array) -> Array:
    """a [N, 3] -> [N, 3, 3] such that their product with b is a x b."""
    matrices = np.zeros((len(vectors), 3, 3))
    matrices[:, (2, 0, 1), (1, 2, 0)] = vectors
    return matrices - matrices.transpose(0, 2, 1)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
