"""mvloma train"""

from collections.abc import Sequence
from pathlib import Path

from mvloma_ros.cli.flags import Parser, read_settings
from mvloma_ros.config import TrainingSettings


def main(words: Sequence[str]) -> None:
    parser = Parser("train")
    parser.add_argument("--output", type=Path, required=True, help="the run's folder; it resumes")
    parser.add_settings(TrainingSettings)
    arguments = parser.parse_args(words)
    settings = read_settings(TrainingSettings, arguments)

    from mvloma_ros.training.loop import Trainer

    trainer = Trainer(settings, arguments.output)
    trainer.run()
    print(f"Step {trainer.step} of {settings.steps}: {arguments.output / 'model.safetensors'}")
