"""The peer of the trajectory benchmark: pycolmap's offline reconstruction of every frame."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pycolmap

from benchmarks.sequences import RealSequence
from mvloma_ros.core.pose import Pose


def reconstruct(sequence: RealSequence, threads: int) -> list[tuple[int, Pose]]:
    """`world_from_camera` of the largest model: SIFT, sequential matching, incremental mapping.

    The calibration is given and held. All else is at COLMAP's defaults.
    """
    pycolmap.logging.minloglevel = 2
    camera, stamps = sequence.camera, {entry.name: entry.stamp_ns for entry in sequence.entries}
    terms = [*camera.distortion, *[0.0] * 8][:8]
    numbers = camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5, *terms
    reader = pycolmap.ImageReaderOptions(
        camera_model="FULL_OPENCV", camera_params=",".join(map(str, numbers))
    )
    mapping = pycolmap.IncrementalPipelineOptions(
        num_threads=threads, ba_refine_focal_length=False, ba_refine_extra_params=False
    )
    mapping.max_extra_param = 10  # or it takes the TUM camera's true distortion for a bad fit
    with TemporaryDirectory() as scratch:
        database = Path(scratch, "database.db")
        pycolmap.extract_features(
            database,
            sequence.folder,
            list(stamps),
            pycolmap.CameraMode.SINGLE,
            reader_options=reader,
            extraction_options=pycolmap.FeatureExtractionOptions(num_threads=threads),
        )
        pycolmap.match_sequential(database, pycolmap.FeatureMatchingOptions(num_threads=threads))
        models = pycolmap.incremental_mapping(database, sequence.folder, scratch, mapping).values()
    largest = max(models, key=lambda model: model.num_reg_images())
    matrices = {
        stamps[image.name]: image.cam_from_world().matrix()
        for image in largest.images.values()
        if image.has_pose
    }
    return [(stamp, Pose(m[:, :3], m[:, 3]).inverse()) for stamp, m in sorted(matrices.items())]
