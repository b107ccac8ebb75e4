import pytest

from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.inference.visualization import VisualizationWriter


def test_visualization_writer_locks_its_directory(tmp_path):
    with (
        VisualizationWriter(tmp_path),
        pytest.raises(SitesynthError, match="locked by another"),
        VisualizationWriter(tmp_path),
    ):
        pass
    with VisualizationWriter(tmp_path):
        pass
