"""How far status and covariance can be believed."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import block_diag, null_space
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

from benchmarks.sequences import RealSequence
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import Settings
from mvloma_ros.evaluation.metrics import WRONG_DEGREES
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.simulation.renderer import Renderer
from mvloma_ros.simulation.textures import make_tiles
from mvloma_ros.training.stars import StarPlans

JudgedStar = list[tuple[Estimate, Pose]]
PLACES = ("euroc_mh01", "hololens_000", "kitti_04", "strecha_castle_p19", "tum_fr1_desk")
UNSEEN_SEED = 987_654


def unrelated(solver: StarSolver, data: Path) -> str:
    """Stars whose neighbours all come from other places than the centre."""
    rng, views = np.random.default_rng(1), []
    for place in PLACES:
        entries = RealSequence(data / place).entries
        views += [
            (place, solver.view(entries[i].load(), 0)) for i in rng.permutation(len(entries))[:15]
        ]
    tally: Counter[str] = Counter()
    for place, center in views:
        others = [view for other, view in views if other != place]
        star = solver.solve(center, [others[i] for i in rng.permutation(len(others))[:7]])
        tally.update(edge.estimate.status.value for edge in star.edges)
    return f"{tally['failed']} of {tally.total()} edges between unrelated places are failed"


def rendered_stars(solver: StarSolver, count: int) -> Iterator[JudgedStar]:
    """Scenes and camera faults as in training, from another seed and with drawn textures."""
    cpu, plans = torch.device("cpu"), StarPlans(UNSEEN_SEED, 6, (6,), 100, 640)
    renderer = Renderer(make_tiles(plans.tiles, UNSEEN_SEED), cpu, compiled=True)
    torch.manual_seed(UNSEEN_SEED)
    for plan in map(plans.__getitem__, range(count)):
        batch, views, poses = plan.render(renderer, 640, 480, cpu), [], []
        for index in plan.related[0].nonzero()[:, 0]:
            image = (255 * batch.images[0, index, 0]).round().byte().numpy()
            views.append(
                solver.view(
                    Frame(0, image, Camera(640, 480, *batch.intrinsics[0, index].tolist())), 0
                )
            )
            matrix = batch.world_from_camera[0, index].double().numpy()
            poses.append(Pose(matrix[:3, :3], matrix[:3, 3]))
        edges = solver.solve(views[0], views[1:]).edges
        yield [(e.estimate, p.inverse() @ poses[0]) for e, p in zip(edges, poses[1:], strict=True)]


def listed_stars(solver: StarSolver, sequence: RealSequence) -> Iterator[JudgedStar]:
    views = [solver.view(entry.load(), index) for index, entry in enumerate(sequence.entries)]
    for center, *others in sequence.stars():
        edges = solver.solve(views[center], [views[index] for index in others]).edges
        yield [(e.estimate, sequence.neighbor_from_center(center, e.neighbor.id)) for e in edges]


def replayed_stars(solver: StarSolver, sequence: RealSequence) -> Iterator[JudgedStar]:
    front_end, place = (
        FrontEnd(solver),
        {e.stamp_ns: index for index, e in enumerate(sequence.entries)},
    )
    for star in front_end.stars(entry.load() for entry in sequence.entries):
        center = place[star.center.stamp_ns]
        yield [
            (edge.estimate, truth)
            for edge in star.edges
            if (truth := sequence.neighbor_from_center(center, place[edge.neighbor_stamp_ns]))
        ]


def is_covered(estimate: Estimate, truth: Pose) -> bool:
    """Whether rotation and direction, five numbers, lie in the covariance's 95% region."""
    pose = estimate.neighbor_from_center
    length = np.linalg.norm(pose.translation) / np.linalg.norm(truth.translation)
    turn = Rotation.from_matrix(truth.rotation @ pose.rotation.T).as_rotvec()
    basis = block_diag(null_space(pose.translation[None]), np.eye(3))
    error = np.r_[truth.translation * length - pose.translation, turn] @ basis
    return error @ np.linalg.solve(basis.T @ estimate.covariance @ basis, error) < chi2.ppf(0.95, 5)


def print_row(name: str, stars: Iterable[JudgedStar]) -> None:
    tally, covered, wrong, ratio_errors = Counter(), [], 0, []
    for star in stars:
        tally.update(estimate.status for estimate, _ in star)
        ok = [(estimate, truth) for estimate, truth in star if estimate.status is Status.OK]
        covered += [is_covered(*edge) for edge in ok]
        wrong += sum(e.neighbor_from_center.angle_to(truth) > WRONG_DEGREES for e, truth in ok)
        scales = [
            np.linalg.norm(e.neighbor_from_center.translation) / np.linalg.norm(truth.translation)
            for e, truth in ok
            if e.scale is Scale.STAR
        ]
        ratio_errors += [abs(a / b - 1) for index, a in enumerate(scales) for b in scales[:index]]
    counts = " | ".join(str(tally[status]) for status in Status)
    coverage = f"{np.mean(covered):.1%}" if covered else ""
    ratios = f"{np.median(ratio_errors):.1%}" if ratio_errors else ""
    print(f"| {name} | {counts} | {wrong} | {coverage} | {ratios} |", flush=True)


def report(settings: Settings, data: Path) -> None:
    solver, model = StarSolver(settings), settings.model
    print(f"\n{model}: {unrelated(solver, data)}")
    statuses = " | ".join(status.value for status in Status)
    print(f"\n| `{model}` on | {statuses} | ok but wrong | In the 95% region | Length ratios |")
    print("|---" * 8 + "|")
    print_row("rendered scenes", rendered_stars(solver, 50))
    for name in ("strecha_castle_p19", "strecha_fountain_p11"):
        print_row(name, listed_stars(solver, RealSequence(data / name)))
    for name in ("euroc_mh01", "tum_fr1_xyz", "tum_fr1_rpy"):
        print_row(f"{name}, replayed", replayed_stars(solver, RealSequence(data / name)))
