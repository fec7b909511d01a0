"""mvloma train"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mvloma_ros.cli.flags import Parser, given_settings
from mvloma_ros.cli.inputs import add_recording_flags, open_recording
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import TrainingSettings, parse_settings


def main(words: Sequence[str]) -> None:
    parser = Parser("train")
    parser.add_argument("--output", type=Path, required=True, help="the run's folder; it resumes")
    add_recording_flags(parser)
    parser.add_settings(TrainingSettings)
    arguments = parser.parse_args(words)
    values, folder = given_settings(TrainingSettings, arguments), arguments.output

    from mvloma_ros.training import adaptation
    from mvloma_ros.training.loop import Trainer
    from mvloma_ros.training.start import inherited_architecture

    recording, own = None, values.pop("architecture", {})
    if values.get("from_recording"):
        values = adaptation.DEFAULTS | values
        recording = open_recording(Path(values["from_recording"]), arguments)
    elif any(
        vars(arguments)[n]
        for n in ("camera", "depth", "image_topic", "info_topic", "depth_topic", "fps")
    ):
        raise InputError("--camera, --depth and the topic flags go with --from-recording")
    inherited = inherited_architecture(folder, parse_settings(TrainingSettings, values).init)
    values["architecture"] = asdict(inherited) | own if isinstance(own, dict) else own
    settings = parse_settings(TrainingSettings, values)
    if recording is None:
        trainer = Trainer(settings, folder)
        trainer.run()
    else:
        trainer = adaptation.adapt(settings, recording, folder)
    if trainer.group.leads:
        print(f"Step {trainer.step} of {settings.steps}: {folder / 'model.safetensors'}")
