"""Every setting, written once. ROS parameters, command-line flags and YAML derive from here."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.limits import MAX_KEYPOINTS, MAX_REQUEST_VIEWS, MAX_THREADS, MAX_VIEWS


class Schema(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )


class RuntimeSettings(Schema):
    device: str = "auto"
    """auto (CUDA if there is one), cpu, cuda or cuda:N."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto is bf16 where the hardware computes in it, else fp32."""
    weights_folder: str = ""
    """What `mvloma download --output` wrote. With it, nothing is downloaded."""
    backbone_weights: str = ""
    """The backbone's file of weights, instead of the one in weights_folder or online."""


class MatcherSettings(RuntimeSettings):
    model: str = "mvloma-s"
    """mvloma-s, mvloma-xs (faster, no download), a public checkpoint such as loma-l or
    aliked-lightglue, or a path."""
    max_keypoints: int = Field(1024, ge=16, le=MAX_KEYPOINTS)
    """Keypoints a keyframe."""
    max_size: int = Field(1024, ge=64, le=4096)
    """A larger image is shrunk to this long side, the working size, before matching."""
    min_confidence: float = Field(0.01, ge=0, lt=1)
    """Matches less confident than this are dropped."""
    threads: int = Field(0, ge=0, le=MAX_THREADS)
    """CPU threads for the matcher. 0: one for each core that CPU affinity and the cgroup's quota
    allow, up to 8."""


class PoseSettings(Schema):
    inlier_threshold: float = Field(2.0, gt=0, le=20)
    """The largest epipolar error of an inlier, in pixels at the working size."""
    min_inliers: int = Field(15, ge=8, le=MAX_KEYPOINTS)
    """An edge with fewer inliers has failed."""
    refine: bool = True
    """Refine all of a star's edges together. Off, each edge is on its own, at unit scale."""


class WindowSettings(Schema):
    window: int = Field(8, ge=2, le=MAX_VIEWS)
    """Views in a star: the new keyframe and the ones before it. Where a map suggests older
    keyframes that see the same scene, they take up to half."""
    keyframe_motion: float = Field(0.05, ge=0, le=1)
    """The image motion that makes a keyframe, as a share of the diagonal. 0 takes every frame.
    Beside a tracker, any other value leaves the choice to keyframe_spacing."""


class ImageSettings(Schema):
    image_type: Literal["auto", "raw", "rectified"] = "auto"
    """raw uses the calibration's K and D, rectified its P. auto: rectified if the image topic has
    the word `rect` in its name."""
    mask: str = ""
    """An image of the camera's shape, black where the robot is, to keep keypoints off it."""
    depth_scale: float = Field(0.0, ge=0)
    """The depth image's values a metre. 0: 1000 for 16UC1 and 1 for 32FC1, or what a folder
    states; depth that is then implausibly near or far is refused."""
    remove_dots: bool = True
    """Filter an infrared projector's dots out of the images that show them."""
    trust_calibration: bool = False
    """Use a calibration that looks impossible, such as that of a crop far off the middle."""


class Settings(ImageSettings, WindowSettings, PoseSettings, MatcherSettings):
    """The front end's settings, the same live and in replay."""

    feature_memory: int = Field(default=256, ge=0, le=2**20)
    """MiB for the features of keyframes that have left the window, so that they need not be
    computed again. It is used only beside a map."""


class SubscriptionSettings(ImageSettings):
    reliability: Literal["auto", "reliable", "best_effort"] = "auto"
    """QoS of the subscriptions. auto follows the publisher."""
    depth: bool = False
    """Subscribe to a depth image, registered to the camera's, and give lengths in metres."""
    camera_file: str = ""
    """A calibration file (ROS, OpenCV or Kalibr) to use instead of CameraInfo."""


class NodeSettings(SubscriptionSettings, Settings):
    autostart: bool = True
    """Configure and activate the node at once. Off, it waits for a lifecycle manager."""


TUNABLE = frozenset(
    {"max_keypoints", "min_confidence", *PoseSettings.model_fields, *WindowSettings.model_fields}
)
"""What a running matcher can change."""


class MapSettings(Schema):
    map_memory: int = Field(default=512, ge=1, le=2**20)
    """MiB for the images and keypoints that keep old keyframes matchable. At the bound, the most
    redundant keyframes keep only their poses and landmarks."""
    loop_interval: int = Field(default=4, ge=1, le=1000)
    """Keyframes between two tries to close a loop. Once lost, every keyframe tries."""
    loop_candidates: int = Field(default=3, ge=2, le=(MAX_REQUEST_VIEWS - 1) // 2)
    """Old keyframes matched in one try; twice as many once lost."""
    loop_inliers: int = Field(default=50, ge=15, le=MAX_KEYPOINTS)
    """The fewest inliers of a loop edge."""
    localize: bool = False
    """Only find the camera's place in the loaded map, which stays as it is."""


class MountSettings(Schema):
    camera_axes: Literal["auto", "optical", "body"] = "auto"
    """The axes of the frame that images are stamped with. optical: z forward, as ROS asks. body: x
    forward, as simulators often have it. auto tells them apart by TF and by the frame's name."""


class OdometrySettings(Schema):
    keyframe_spacing: float = Field(default=1.0, ge=0.1, le=2)
    """How far apart the tracker asks for keyframes. 0.5 takes twice as many, which costs twice the
    CPU time and makes the map a little more accurate."""
    planar: bool = False
    """The robot drives on a level floor: its height, roll and pitch are held at zero. Without a
    base in /tf_static, the camera is taken to be level."""


class SlamSettings(OdometrySettings, MapSettings):
    pass


class ReplaySettings(MountSettings, SlamSettings, Settings):
    pass


class RobotSettings(MountSettings):
    base_frame: str = ""
    """The frame whose pose is published. By default, the root of the camera's tree in /tf_static,
    or the camera's own."""
    map_frame: str = Field(default="map", min_length=1)
    """The map's frame. Until lengths are in metres, `_unscaled` is added to the name."""
    load_map: str = ""
    """A saved map to start from, and to relocalise in."""
    wheel_odometry: bool = False
    """Subscribe to wheel odometry. It bridges the stretches in which the camera is blind, and gives
    one camera its scale."""


class TrackerSettings(OdometrySettings, RobotSettings, SubscriptionSettings):
    publish_tf: bool = False
    """Publish map -> odom and odom -> base."""
    external_odom: bool = False
    """Another node publishes odom -> base, so publish_tf gives only map -> odom."""
    odom_frame: str = Field(default="odom", min_length=1)
    """The odometry's frame. Until lengths are in metres, `_unscaled` is added to the name."""


class LoopClosureSettings(MapSettings, RobotSettings):
    pass


class AllSettings(LoopClosureSettings, TrackerSettings, NodeSettings):
    """Of the three nodes, which can share one parameter file."""


class DataSource(Schema):
    path: str
    """`rendered`, or a folder in which sequence folders and COLMAP workspaces are sought."""
    weight: float = Field(default=1.0, gt=0)
    """How often it is drawn, against the other sources."""
    overlap: tuple[float, float] = (0.1, 0.95)
    """The least and the most of a centre's points that a neighbour sees."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("overlap")
    @classmethod
    def _is_range(cls, overlap: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= overlap[0] < overlap[1] <= 1:
            raise ValueError("it takes two rising shares in 0..1")
        return overlap


StarSizes = tuple[Annotated[int, Field(ge=2, le=64)], ...]


class TrainingSettings(RuntimeSettings):
    """The defaults suit a CPU. config/ has the recipes of the shipped models and the paper."""

    architecture: Architecture = Architecture()
    init: str = ""
    """A model to start from, by name or path; it also gives the architecture's defaults."""
    data: tuple[DataSource, ...] = ()
    """Folders of posed RGB-D sequences or COLMAP workspaces, and `rendered`, the default."""
    from_recording: str = ""
    """Adapt to this bag or sequence folder, which needs no ground truth."""
    textures: Path | None = None
    """A folder of photographs, as `mvloma textures` writes. Without one, textures are drawn."""
    tiles: int = Field(1000, ge=1, le=6000)
    """How many 512x512 textures to make."""
    steps: int = Field(20000, ge=1)
    """The length of the run."""
    minutes: float | None = Field(None, gt=0)
    """Save and stop after this long. The same command then resumes."""
    images: int = Field(6, ge=2, le=1024)
    """Images a batch, split into stars of equal size; at least one star."""
    batches: int = Field(1, ge=1, le=4096)
    """Batches a step. Under torchrun the processes share them."""
    views: StarSizes = Field((2, 3, 6), min_length=1)
    """Star sizes to draw from. Divisors of `images` keep every batch the same size."""
    later_views: StarSizes = ()
    """Star sizes for the second half of the run."""
    width: int = Field(384, ge=64, le=2048, multiple_of=16)
    """Width of a training image."""
    height: int = Field(288, ge=64, le=2048, multiple_of=16)
    """Height of a training image."""
    keypoints: int = Field(384, ge=16, le=4096)
    """Keypoints an image."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """muon is for the weight matrices, with AdamW for the rest."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """The peak learning rate."""
    head_learning_rate: float | None = Field(None, gt=0, le=1)
    """Another for the extractor: the descriptor head and, if it learns, the detector."""
    decay: float = Field(0.6, ge=0, le=1)
    """The last share of the run, over which the learning rate falls to zero."""
    ema: float = Field(0.999, ge=0, lt=1)
    """Decay of the moving average of the weights, which is what gets saved as the model."""
    visibility_filter: bool = True
    """Keep a positive only if it is not occluded in the neighbour."""
    negative_weight: float = Field(1.0, ge=0)
    """Weight of the loss on accepted matches that are off the epipolar line."""
    compile: bool = True
    """Compile the scene renderer, which needs a C++ compiler."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seed of the weights, textures and scenes."""


AnySchema = TypeVar("AnySchema", bound=Schema)


def parse_settings(schema: type[AnySchema], values: Mapping[str, Any]) -> AnySchema:
    """Validate `values`, turning the first problem into one line."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise InputError(unknown_setting(schema, name)) from None
        raise InputError(f"setting {name}={problem['input']!r}: {problem['msg']}") from None


def unknown_setting(schema: type[Schema], name: str) -> str:
    known = list(schema.model_fields)
    guesses = get_close_matches(name, known, n=1, cutoff=0.7)
    advice = f"did you mean '{guesses[0]}'?" if guesses else f"use {', '.join(known)}"
    return f"unknown setting '{name}'; {advice}"
