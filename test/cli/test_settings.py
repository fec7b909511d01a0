import subprocess
import sys
from pathlib import Path

import pytest

from mvloma_ros.cli.flags import Parser, read_settings
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import NodeSettings, Settings, TrainingSettings

CONFIG = Path(__file__).parents[2] / "config"


def parse(schema, *words):
    parser = Parser("replay")
    parser.add_settings(schema)
    return read_settings(schema, parser.parse_args([str(word) for word in words]))


def test_the_parameter_file_is_the_schemas(mvloma):
    assert (CONFIG / "star_matcher.yaml").read_text() == mvloma("settings")
    assert (CONFIG.parent / "docs/settings.md").read_text() == mvloma("settings", "--markdown")
    assert parse(NodeSettings, "--config", CONFIG / "star_matcher.yaml") == NodeSettings()


def test_replay_reads_the_robots_parameter_file_and_flags_win(tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(
        "/front/star_matcher:\n  ros__parameters: {window: 5, max_size: 512, depth: true}\n"
        "driver:\n  ros__parameters: {exposure: 3}\n"
    )
    assert parse(Settings, "--config", path, "--window", 3) == Settings(window=3, max_size=512)


def test_a_misspelt_setting_gets_a_suggestion(tmp_path):
    (tmp_path / "mine.yaml").write_text("max_keypoint: 500")
    with pytest.raises(InputError, match="did you mean 'max_keypoints'"):
        parse(Settings, "--config", tmp_path / "mine.yaml")


@pytest.mark.parametrize("recipe", sorted(CONFIG.glob("train*.yaml")), ids=lambda path: path.name)
def test_recipes_fill_every_batch(recipe):
    settings = parse(TrainingSettings, "--config", recipe)
    for views in (*settings.views, *settings.later_views):
        assert settings.images % views == 0 or views > settings.images  # then it is one star


def test_help_does_not_import_torch():
    code = "import sys; sys.modules['torch'] = None\n"
    code += "from mvloma_ros.cli.main import main; main(['--help']); main(['replay', '--help'])"
    assert "--max-keypoints" in subprocess.check_output([sys.executable, "-c", code], text=True)
