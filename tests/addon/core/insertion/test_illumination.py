import numpy as np
import pytest
from support.driving_frames import CAR, LabelledBox, SyntheticStreet
from support.insertion import build_stereo_spawn_map

from sitesynth.addon.core.insertion.illumination import LightEstimator


def test_light_estimator_finds_no_sun_without_shadows(tmp_path):
    assert LightEstimator(build_stereo_spawn_map(tmp_path, noisy_disparity=True)).sun is None


def test_light_estimator_finds_sun_and_excludes_it_in_shade(tmp_path):
    lorry = LabelledBox(27000, (16, 3.5, 0), (23, 5.5, 3), (90, 90, 90))
    estimator = LightEstimator(build_stereo_spawn_map(tmp_path, street=SyntheticStreet((CAR, lorry), sun=(120, 40))))
    assert (estimator.sun.azimuth, estimator.sun.elevation) == pytest.approx((120, 40), abs=16)

    rng = np.random.default_rng(0)
    sunlit = estimator.estimate_lighting(np.array((12, 0)), rng)
    shaded = estimator.estimate_lighting(np.array((21, 2)), rng)
    assert sunlit.lighting.lights[0].angular_diameter < 2
    assert shaded.lighting.lights[0].angular_diameter > 2
    assert (shaded.gain < 0.6 * sunlit.gain).all()
