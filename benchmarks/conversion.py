"""From pairwise weights to a star model: untrained star attention, and then `--init`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.scoring import SETTINGS, Contestant, print_header, print_plain, print_refined
from benchmarks.sequences import RealSequence
from mvloma_ros import StarMatcher
from mvloma_ros.cli.main import main
from mvloma_ros.networks.catalogue import Model
from mvloma_ros.networks.checkpoint import save_network
from mvloma_ros.networks.network import Network

RECIPE = Path(__file__).parents[1] / "config" / "train_xfeat_star.yaml"


def report(runs: Path, weights: Path, sequences: Sequence[RealSequence]) -> None:
    trained, untrained = runs / "xfeat-star", runs / "xfeat-untrained.safetensors"
    assert (
        main(["train", f"--config={RECIPE}", f"--weights-folder={weights}", f"--output={trained}"])
        == 0
    )
    pairwise = Model.find("xfeat-lighterglue", weights).network()
    star = Network(replace(pairwise.architecture, matcher="star"))
    star.load_state_dict(pairwise.state_dict())
    save_network(star, untrained)
    print_header("XFeat+LighterGlue's weights", sequences)
    for name, model in ("as a star, untrained", untrained), ("after the short run", trained):
        matched = Contestant(StarMatcher(model), sequences).match()
        print_plain(f"{name}, plain", matched, [SETTINGS.inlier_threshold])
        print_refined(name, matched)
