"""The checks of live topics, from what a probe heard on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mvloma_ros.checks.calibration import GIVE_A_FILE
from mvloma_ros.checks.findings import Finding, ok, problem
from mvloma_ros.checks.stamps import check_clock, skipped_share
from mvloma_ros.core.settings import NodeSettings
from mvloma_ros.doctor.frames import check_frames
from mvloma_ros.doctor.install import shipped_file
from mvloma_ros.doctor.sample import Sample

_PROFILE = "config/large-images.xml"
_LOST_SHARE = 0.3
"""A busy machine loses a few images. This many point to the transport."""
_FLAGS = {"image": "--image-topic", "camera_info": "--info-topic", "depth": "--depth-topic"}


@dataclass(frozen=True)
class Topic:
    name: str
    wanted: Sequence[str]
    """Message types."""
    offered: Sequence[str]
    """Each publisher's message type."""
    best_effort: bool
    alternatives: Sequence[str]
    heard: int


@dataclass(frozen=True)
class Hearing:
    topics: dict[str, Topic]
    """By role: image and, if they are in use, camera_info and depth."""
    sample: Sample
    lag: float | None
    """Seconds from an image's stamp to its arrival; None if none had a stamp."""
    simulated: bool
    """Whether /clock is published."""


def check_live(hearing: Hearing, settings: NodeSettings) -> Iterator[Finding]:
    for role in hearing.topics:
        yield _check_topic(role, hearing, settings.reliability)
    if hearing.lag is not None:
        yield check_clock(hearing.lag, hearing.simulated)
    if "depth" not in hearing.topics or hearing.topics["depth"].heard:
        yield from check_frames(hearing.sample, settings)


def _check_topic(role: str, hearing: Hearing, reliability: str) -> Finding:
    topic = hearing.topics[role]
    if not (topic.heard or set(topic.offered) & set(topic.wanted)):
        return problem(role, _missing(role, topic))
    if topic.best_effort and reliability == "reliable":
        text = f"{topic.name} is best-effort, which a reliable subscriber cannot hear"
        return problem(role, f"{text}; set reliability to auto")
    if role != "camera_info" and _loses_messages(role, hearing):
        if topic.best_effort:
            return problem(
                role,
                f"{topic.name} is best-effort, and its large messages seem lost ({topic.heard} "
                "came); make the driver reliable, or start it with "
                f"FASTRTPS_DEFAULT_PROFILES_FILE={shipped_file(_PROFILE) or _PROFILE}",
            )
        if reliability == "best_effort":
            text = f"a best-effort subscriber loses messages of {topic.name} ({topic.heard} came)"
            return problem(role, f"{text}; set reliability to auto")
    if not topic.heard:
        text = f"{topic.name} has a publisher, but nothing came"
        fix = "check that the driver is streaming, or listen longer with --seconds"
        return problem(role, f"{text}; {fix}" + (f"; {GIVE_A_FILE}" * (role == "camera_info")))
    manner = "best-effort" if topic.best_effort else "reliable"
    return ok(role, f"{topic.name} is {manner}, and {topic.heard} came")


def _missing(role: str, topic: Topic) -> str:
    cause = f"{topic.name} has no publisher"
    if topic.offered:
        cause = f"{topic.name} carries {topic.offered[0]}, not {' or '.join(topic.wanted)}"
    fix = "start a driver that publishes that, with this shell's ROS_DOMAIN_ID"
    if topic.alternatives:
        others = ", ".join(sorted(topic.alternatives))
        fix = f"set {_FLAGS[role]}, and the launch argument {role}_topic, to one of {others}"
    return f"{cause}; {fix}" + (f"; {GIVE_A_FILE}" * (role == "camera_info"))


def _loses_messages(role: str, hearing: Hearing) -> bool:
    """Most drivers send a CameraInfo with each image, and those are too small to be lost."""
    heard, info = hearing.topics[role].heard, hearing.topics.get("camera_info")
    if role == "image" and skipped_share(hearing.sample.stamps_ns) > _LOST_SHARE:
        return True
    return not heard or bool(info and heard + 2 < (1 - _LOST_SHARE) * info.heard)
