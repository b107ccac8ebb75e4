import json
import sys

import numpy as np
import pytest
from support.commands import run_cli
from support.files import save_image

BOX = [10, 10, 40, 30]
BLOCK_TORCH = "import sys; sys.modules['torch'] = None; from sitesynth.headless.cli.main import run_cli; run_cli()"
COMMAND_WITHOUT_TORCH = [sys.executable, "-P", "-c", BLOCK_TORCH]


@pytest.fixture
def dataset_path(tmp_path):
    save_image(tmp_path / "a.png", np.zeros((64, 64, 3), np.uint8))
    dataset = {
        "images": [{"id": 1, "file_name": "a.png", "width": 64, "height": 64}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": BOX}],
        "categories": [{"id": 1, "name": "car"}],
    }
    (tmp_path / "val.json").write_text(json.dumps(dataset))
    return tmp_path / "val.json"


def test_score_reads_results_without_torch(dataset_path, tmp_path):
    results_path, scores_path = tmp_path / "results.json", tmp_path / "scores.json"
    results_path.write_text(json.dumps([{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.9}]))
    run_cli("score", results_path, "--data", dataset_path, "--out", scores_path, program=COMMAND_WITHOUT_TORCH)
    assert json.loads(scores_path.read_text())["scores"]["boxes"]["AP50"] == pytest.approx(100)


def test_score_of_a_model_without_torch_recommends_the_train_extra(dataset_path):
    result = run_cli("score", "owner/detector", "--data", dataset_path, program=COMMAND_WITHOUT_TORCH, status=1)
    assert "pip install '.[train]'" in result.stderr
