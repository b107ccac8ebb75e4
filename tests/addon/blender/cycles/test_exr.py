"""The EXR reader, against files written by the OpenEXR library."""

import numpy as np
import OpenEXR
import pytest

from sitesynth.addon.blender.cycles.exr import read_channels

pytestmark = pytest.mark.parametrize("part_count", [1, 3])


def write_exr(path, part_count):
    """Write an uncompressed file with three random channels in each part, and return {channel name: pixels}."""
    rng = np.random.default_rng(part_count)
    parts, all_channels = [], {}
    for index in range(part_count):
        channels = {f"Layer.Pass {index}.{axis}": rng.random((5, 7), np.float32) for axis in "ZXY"}
        all_channels |= channels
        header = {"compression": OpenEXR.NO_COMPRESSION, "type": OpenEXR.scanlineimage}
        parts.append(OpenEXR.Part(header, channels, f"part {index}"))
    OpenEXR.File(parts).write(str(path))
    return all_channels


def test_read_channels_returns_exact_pixels(part_count, tmp_path):
    expected = write_exr(tmp_path / "passes.exr", part_count)
    np.testing.assert_equal(read_channels((tmp_path / "passes.exr").read_bytes()), expected)


def test_read_channels_rejects_every_truncation(part_count, tmp_path):
    write_exr(tmp_path / "passes.exr", part_count)
    content = (tmp_path / "passes.exr").read_bytes()
    for length in range(len(content)):
        with pytest.raises(ValueError):
            read_channels(content[:length])
