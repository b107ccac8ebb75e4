"""The removal of real objects from the backgrounds of a user's scene."""

import numpy as np
from support.files import save_image
from support.media import write_image_directory
from support.scenes import build_site
from support.teachers import build_constant_teacher

from sitesynth.common.datasets.records import Detection
from sitesynth.common.footage import Footage
from sitesynth.common.images import read_image
from sitesynth.headless.pipelines.fit.backgrounds import (
    build_background_settings,
    build_rotated_background_settings,
    write_clean_backgrounds,
    write_rotated_backgrounds,
)


def test_write_clean_backgrounds_inpaints_the_still_and_the_random_backgrounds(tmp_path):
    image = np.full((120, 160, 3), 90, np.uint8)
    image[40:60, 50:80] = 255
    random_path = save_image(tmp_path / "street.png", image)
    footage = Footage(write_image_directory(tmp_path / "footage", [image]))
    site = build_site(
        {"size": [160, 120], "tilt": 30},
        objects=[{"model": "sedan", "world": [0, 9]}],
        randomize={"background": {"enabled": True, "files": [str(random_path)]}},
    )
    teacher = build_constant_teacher([Detection(0, "car", (50, 40, 30, 20), 0.9)])

    write_clean_backgrounds(site, footage, teacher, tmp_path / "clean", max_count=4)

    settings = build_background_settings(tmp_path / "clean")
    (background,), (random_background_path,) = settings["backgrounds"], settings["randomize"]["background"]["files"]
    np.testing.assert_allclose(read_image(background["path"]), 90, atol=20)
    np.testing.assert_allclose(read_image(random_background_path), 90, atol=20)
    np.testing.assert_array_equal(read_image(random_path), image)


def test_write_rotated_backgrounds_leaves_no_post_upright(tmp_path):
    image = np.zeros((120, 160, 3), np.uint8)
    image[40:70, 10::35] = 255
    site = build_site({"size": [160, 120], "tilt": 30}, backgrounds=[{"path": save_image(tmp_path / "a.png", image)}])

    write_rotated_backgrounds(site, tmp_path)

    (background,) = build_rotated_background_settings(tmp_path)["backgrounds"]
    is_post = read_image(background["path"])[..., 0] > 0
    assert is_post.shape == (120, 160)
    assert is_post.sum() >= 3 * 30
    assert not (is_post[1:] & is_post[:-1]).any()
