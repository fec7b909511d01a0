"""Short training runs that each leave one thing out. A finished run is reused."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from benchmarks.scoring import Contestant, print_header, print_refined
from benchmarks.sequences import RealSequence
from mvloma_ros import StarMatcher
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.training.loop import Trainer

RECIPE = Path(__file__).parents[1] / "config" / "train_ablation.yaml"
CHANGES = {
    "full": {},
    "no-backbone": {"architecture": {"layers": 2, "backbone": "none"}},
    "no-visibility-filter": {"visibility_filter": False},
    "no-negative-loss": {"negative_weight": 0},
}


def report(runs: Path, sequences: Sequence[RealSequence]) -> None:
    recipe = yaml.safe_load(RECIPE.read_text())
    for name, change in CHANGES.items():
        Trainer(TrainingSettings(**recipe | change), runs / name).run()
    print_header("Short run", sequences)
    for name in CHANGES:
        print_refined(name, Contestant(StarMatcher(runs / name), sequences).match())
