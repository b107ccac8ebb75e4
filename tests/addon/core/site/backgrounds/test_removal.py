import cv2
import numpy as np
import pytest
from support.files import save_image
from support.scenes import build_site

from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.common.errors import SitesynthError

SIZE = (320, 240)
CAR_WINDOW = np.s_[100:140, 120:200]


def draw_view(seed):
    noise = np.random.default_rng(seed).normal(0, 1, (240, 320, 3))
    return np.clip(110 + 200 * cv2.GaussianBlur(noise, (0, 0), 2.5), 0, 255).astype(np.uint8)


def remove_car(directory, source_image):
    occupied = draw_view(0)
    occupied[CAR_WINDOW] = (255, 0, 0)
    site = build_site(
        {"size": SIZE, "tilt": 20},
        backgrounds=[{"path": save_image(directory / "photo.png", occupied)}],
        remove={"boxes": [[118, 98, 201, 141]], "source": save_image(directory / "empty.png", source_image)},
    )
    return next(load_backgrounds(site))


@pytest.mark.parametrize(("angle_deg", "scale", "gain"), [(0, 1, 1), (3, 1.1, 0.6)])
def test_remove_takes_area_from_registered_source_photo(tmp_path, angle_deg, scale, gain):
    transform = cv2.getRotationMatrix2D((100, 100), angle_deg, scale)
    source_image = cv2.warpAffine(draw_view(0), transform, SIZE, flags=cv2.INTER_CUBIC)
    image = remove_car(tmp_path, cv2.convertScaleAbs(source_image, alpha=gain))
    assert cv2.PSNR(image[CAR_WINDOW], draw_view(0)[CAR_WINDOW]) > 38
    assert np.array_equal(image[:95], draw_view(0)[:95])


@pytest.mark.parametrize(
    ("source_image", "cause"), [(draw_view(1), "the same view"), (draw_view(0)[:, 160:], "outside this photo")]
)
def test_remove_rejects_source_photo_without_the_area(tmp_path, source_image, cause):
    with pytest.raises(SitesynthError, match=f"empty.png: .*{cause}"):
        remove_car(tmp_path, source_image)
