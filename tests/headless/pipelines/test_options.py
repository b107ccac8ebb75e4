"""Tests of the command configurations."""

import pickle
import sys
from pathlib import Path

import pytest
from support.commands import run_cli

from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.generate import GenerateConfig
from sitesynth.headless.pipelines.options import RenderOptions, SceneOptions


def test_generate_config_derives_output_directory_from_scene():
    config = GenerateConfig.from_options(scene=SceneOptions(scene=Path("sites/gate.toml")), output_directory=None)
    assert config.output_directory == Path("out", "gate")


def test_command_config_replace_keeps_other_fields_and_validates():
    scene = SceneOptions(scene="virat1", overrides={"Populations.1.count": 3})
    config = GenerateConfig(scene=scene, frame_count=5)
    assert config.replace(seed=2) == GenerateConfig(scene=scene, frame_count=5, seed=2)
    assert scene.replace(size="64x48").overrides == ({"populations": {"1": {"count": 3}}},)
    with pytest.raises(SitesynthError, match="seed: should be greater than or equal to 0, got -1"):
        config.replace(seed=-1)


def test_command_config_is_picklable():
    config = GenerateConfig(scene=SceneOptions(scene="virat1"), render=RenderOptions(shard=(1, 2)))
    assert pickle.loads(pickle.dumps(config)) == config


def test_render_options_select_every_nth_frame():
    assert list(RenderOptions(shard="1/4").select_frame_indices(10)) == [1, 5, 9]


def test_generate_pipeline_does_not_import_scikit_learn():
    code = "import sys, sitesynth.headless.pipelines.generate; print('sklearn' in sys.modules)"
    assert run_cli("-P", "-c", code, program=[sys.executable]).stdout == "False\n"
