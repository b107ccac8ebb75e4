"""The labels of frames that are rendered through a fisheye, against `cv2.fisheye`."""

import numpy as np
import pytest
import shapely
from support.fisheye import build_camera_table, list_radial_positions, project_with_opencv
from support.scenes import build_box_model, build_site, render_once

from sitesynth.addon.core.config.randomization import CameraRandomization
from sitesynth.addon.core.randomization.frame_sampler import jitter_camera
from sitesynth.addon.core.site.frame_spec import Instance

pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

MODELS = {"crate": build_box_model(2, 1, 1.5)}


def project_crate(camera, instance):
    """Return the silhouette in pixels, as the union of the faces, whose edges are curves."""
    model = MODELS["crate"]
    triangles = instance.to_world(model.vertices)[model.triangles]
    outlines = np.linspace(triangles, np.roll(triangles, -1, axis=1), 30, axis=2).reshape(len(triangles), -1, 3)
    pixels = project_with_opencv(camera.to_json(), outlines.reshape(-1, 3)).reshape(len(triangles), -1, 2)
    return shapely.union_all(shapely.make_valid(shapely.polygons(pixels)))


def test_labels_match_opencv_out_to_85_degrees():
    site = build_site(build_camera_table(), MODELS)
    camera = site.camera
    positions = list_radial_positions(camera, [0, 45, 65, 78, 85, 55, 84])
    instances = [
        Instance(index + 1, *(("crate", "car") if index < 5 else ("person-1", "person")), (*position, 0), 40 * index)
        for index, position in enumerate(positions)
    ]
    frame, labels = render_once(site, instances)
    assert len(labels.annotations) == len(instances)
    y, x = np.indices(labels.instance_mask.shape)
    for instance, annotation in zip(instances, labels.annotations, strict=True):
        model = site.library[instance.model]
        corners = project_with_opencv(camera.to_json(), instance.get_box_corners(model))
        np.testing.assert_allclose(annotation["box_3d"]["corners_px"], corners, atol=0.01)
        if instance.category == "person":
            keypoints = project_with_opencv(camera.to_json(), instance.to_world(model.keypoints)) + 0.5
            np.testing.assert_allclose(np.reshape(annotation["keypoints"], (-1, 3))[:, :2], keypoints, atol=0.01)
            continue
        silhouette = project_crate(camera, instance)
        is_wrong = shapely.contains_xy(silhouette, x, y) != (labels.instance_mask == instance.id)
        assert shapely.distance(silhouette.boundary, shapely.points(x[is_wrong], y[is_wrong])).max(initial=0) < 0.05
    assert frame.depth[238, 322] == pytest.approx(2.5, abs=0.01)
    assert frame.depth[238, 130] == pytest.approx(4 / -camera.compute_rays((130, 238))[2], rel=1e-4)


def test_image_circle_truncates_objects_and_stays_in_place_under_jitter():
    site = build_site(build_camera_table(field_of_view=140), MODELS)
    is_outside = site.camera.outside_circle_mask
    background = np.where(is_outside[..., None], 7, 150).repeat(3, axis=2)
    config = CameraRandomization(enabled=True, rotation=4, zoom=(0.9, 0.9))
    camera = jitter_camera(site.camera, config, np.random.default_rng(0))
    instance = Instance(1, "crate", "car", (camera.position[0] + 13, 0, 0), scale=(3, 3, 1))
    frame, labels = render_once(site, [instance], background=background, camera=camera)

    assert np.array_equal(frame.image[is_outside], background[is_outside])
    assert frame.image[~is_outside & (labels.instance_mask == 0)].min() > 20
    assert not labels.instance_mask[is_outside].any()
    assert not frame.depth[is_outside].any()
    expected_truncation = 1 - labels.annotations[0]["area"] / project_crate(camera, instance).area
    assert 0.1 < expected_truncation == pytest.approx(labels.annotations[0]["truncation"], abs=0.02)
