"""mvloma_msgs/StarEdges and its parts, in both directions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.limits import MAX_KEYPOINTS
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.star import Edge, Key, Keyframe, StageTimes, Star
from mvloma_ros.io.calibration.cameras import camera_from_info
from mvloma_ros.io.messages.basics import (
    Factory,
    header_message,
    info_message,
    nanoseconds,
    pose_of_transform,
    time_message,
    transform_message,
)
from mvloma_ros.io.messages.edge_lines import EdgeRecord

STAR_EDGES = "mvloma_msgs/msg/StarEdges"
FORMAT_VERSION = 2
"""Of StarEdges, Snapshot and Loop, which share their parts."""
# In the order of the constants in Edge.msg.
STATUSES = (Status.FAILED, Status.OK, Status.ROTATION_ONLY, Status.AMBIGUOUS)
SCALES = (Scale.UNIT, Scale.STAR, Scale.METRIC)


def star_message(make: Factory, star: Star, as_asked: bool = False) -> Any:
    """In the answer to a request, `as_asked`, edges to other runs stay among the rest."""
    center = star.center
    header = header_message(make, center.stamp_ns, center.frame_id)
    edges = [edge_message(make, center, edge) for edge in star.edges]
    apart = [not as_asked and edge.neighbor_run_id != edge.run_id for edge in edges]
    return make(
        STAR_EDGES,
        header=header,
        format_version=FORMAT_VERSION,
        run_id=center.key.run_id,
        center=keyframe_message(make, center),
        edges=[edge for edge, other in zip(edges, apart, strict=True) if not other],
        features_ms=star.times.features,
        matching_ms=star.times.matching,
        poses_ms=star.times.poses,
        camera=info_message(make, header, center.camera),
        other_runs=[edge for edge, other in zip(edges, apart, strict=True) if other],
    )


def star_of(message: Any) -> Star:
    if not message.camera.width:
        raise InputError("the edges come with no calibration; give `mvloma migrate` a --camera")
    edges = [edge_of(edge) for edge in (*message.edges, *message.other_runs)]
    metric = any(edge.estimate.scale is Scale.METRIC for edge in edges)
    times = StageTimes(message.features_ms, message.matching_ms, message.poses_ms)
    return Star(keyframe_of(message, message.center, metric), edges, times)


def keyframe_message(make: Factory, keyframe: Keyframe) -> Any:
    has_depth = np.isfinite(keyframe.sensed).any()
    return make(
        "mvloma_msgs/msg/Keyframe",
        id=keyframe.key.id,
        stamp=time_message(make, keyframe.stamp_ns),
        width=keyframe.camera.width,
        height=keyframe.camera.height,
        keypoints=keyframe.keypoints.astype(np.float32).ravel(),
        inverse_depths=keyframe.inverse_depths.astype(np.float32),
        sensed_inverse_depths=keyframe.sensed[: None if has_depth else 0].astype(np.float32),
    )


def keyframe_of(message: Any, keyframe: Any, metric: bool) -> Keyframe:
    """`message` is the StarEdges or the Snapshot that holds the `keyframe`."""
    count, odd = divmod(len(keyframe.keypoints), 2)
    if count > MAX_KEYPOINTS:
        raise InputError(f"a keyframe has at most {MAX_KEYPOINTS} keypoints, not {count}")

    def by_keypoint(values: Any) -> NDArray[np.float32]:
        if odd or len(values) not in (0, count):
            raise InputError(
                f"{len(keyframe.keypoints)} keypoint coordinates do not fit "
                f"{len(values)} inverse depths; give x and y of each keypoint"
            )
        return np.array(values if len(values) else [np.nan] * count, np.float32)

    depths, sensed = map(by_keypoint, (keyframe.inverse_depths, keyframe.sensed_inverse_depths))
    return Keyframe(
        Key(message.run_id, keyframe.id),
        nanoseconds(message.header.stamp),
        message.header.frame_id,
        camera_from_info(message.camera, rectified=False),
        np.array(keyframe.keypoints, np.float32).reshape(-1, 2),
        depths,
        metric,
        sensed,
    )


def edge_message(make: Factory, center: Keyframe, edge: Edge) -> Any:
    matches, estimate = edge.matches, edge.estimate
    return make(
        "mvloma_msgs/msg/Edge",
        status=STATUSES.index(estimate.status),
        scale=SCALES.index(estimate.scale),
        run_id=center.key.run_id,
        center_id=center.key.id,
        neighbor_id=edge.neighbor.id,
        center_stamp=time_message(make, center.stamp_ns),
        neighbor_stamp=time_message(make, edge.neighbor_stamp_ns),
        neighbor_from_center=transform_message(make, estimate.neighbor_from_center),
        covariance=estimate.covariance.ravel(),
        parallax_degrees=estimate.parallax,
        center_indices=matches.center_indices.astype(np.uint32),
        neighbor_indices=matches.neighbor_indices.astype(np.uint32),
        center_pixels=matches.center_pixels.astype(np.float32).ravel(),
        neighbor_pixels=matches.neighbor_pixels.astype(np.float32).ravel(),
        confidence=matches.confidence.astype(np.float32),
        inliers=estimate.inliers.astype(np.uint8),
        sigmas=matches.sigma.astype(np.float32),
        neighbor_run_id=edge.neighbor.run_id,
    )


def edge_of(edge: Any) -> Edge:
    status = STATUSES[edge.status]
    matches = Matches(
        np.array(edge.center_indices, np.int64),
        np.array(edge.neighbor_indices, np.int64),
        np.array(edge.center_pixels, np.float32).reshape(-1, 2),
        np.array(edge.neighbor_pixels, np.float32).reshape(-1, 2),
        np.array(edge.confidence, np.float32),
        np.array(edge.sigmas, np.float32),
    )
    estimate = Estimate(
        status,
        SCALES[edge.scale],
        None if status is Status.FAILED else pose_of_transform(edge.neighbor_from_center),
        np.array(edge.inliers, bool),
        np.reshape(edge.covariance, (6, 6)),
        float(np.float32(edge.parallax_degrees)),
    )
    neighbor = Key(edge.neighbor_run_id, edge.neighbor_id)
    return Edge(neighbor, nanoseconds(edge.neighbor_stamp), matches, estimate)


def edge_record(edge: Any) -> EdgeRecord:
    """From an mvloma_msgs/Edge of any format."""
    t, q = edge.neighbor_from_center.translation, edge.neighbor_from_center.rotation
    status = STATUSES[edge.status]
    failed = status is Status.FAILED
    return EdgeRecord(
        center_stamp_ns=nanoseconds(edge.center_stamp),
        neighbor_stamp_ns=nanoseconds(edge.neighbor_stamp),
        status=status,
        scale=SCALES[edge.scale],
        num_matches=len(edge.inliers),
        num_inliers=int(np.count_nonzero(edge.inliers)),
        rotation_xyzw=None if failed else [q.x, q.y, q.z, q.w],
        translation=None if failed else [t.x, t.y, t.z],
        parallax_degrees=edge.parallax_degrees,
        covariance=np.asarray(edge.covariance).tolist(),
        run_id=edge.run_id,
        center_id=edge.center_id,
        neighbor_id=edge.neighbor_id,
    )
