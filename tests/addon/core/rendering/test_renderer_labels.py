"""The labels of frames that Cycles renders."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from support.scenes import (
    build_box_model,
    build_centred_instance,
    build_glazed_car,
    build_panel_model,
    build_site,
    build_sphere_model,
    compute_centroid,
    open_renderer,
    render_once,
)

from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.assets.colour import srgb_to_linear
from sitesynth.assets.model import Material
from sitesynth.common.images import encode_image

pytestmark = [pytest.mark.blender, pytest.mark.cycles]

STREET_CAMERA = {"size": [480, 270], "focal": 500, "height": 6, "tilt": 20}
ANISOTROPIC_CAMERA = {"size": [704, 576], "focal": [800, 873], "principal_point": [351.5, 307.5]}
IGNORE_LABEL = 255


def decode_mask(annotation):
    return coco_mask.decode(annotation["segmentation"]).astype(bool)


def render_annotations(render, *instances):
    _, labels = render(instances)
    return labels.annotations


def count_red_pixels(image):
    return np.sum(image[..., 0] > 2 * image[..., 1].astype(int) + 10)


@pytest.mark.parametrize(
    ("camera", "camera_point", "expected_pixel"),
    [
        pytest.param(
            {"size": [1920, 1080], "principal_point": [1059.5, 489.5]}, (1, 0.5, 10), (1159.5, 539.5), id="off-centre"
        ),
        pytest.param(ANISOTROPIC_CAMERA, (1, 1, 10), (431.5, 394.8), id="non-square-pixels"),
        pytest.param(
            {"size": [1080, 1920], "focal": 1500, "principal_point": [589.5, 859.5]},
            (1, 1, 10),
            (739.5, 1009.5),
            id="portrait",
        ),
        pytest.param({"size": [1920, 1080], "distortion": [-0.3, 0.1]}, (0.8, 0.4, 1), (1618.7, 869.1), id="distorted"),
    ],
)
def test_render_frame_projects_marker_by_calibration(camera, camera_point, expected_pixel):
    site = build_site(camera, {"marker": build_sphere_model(0.01 * camera_point[2])})
    disc = build_centred_instance(site, "marker", *camera_point, scale=(1, 0.001, 1))
    frame, labels = render_once(site, [disc])
    assert compute_centroid(srgb_to_linear(frame.image[..., 1])) == pytest.approx(expected_pixel, abs=0.25)
    assert compute_centroid(labels.instance_mask) == pytest.approx(expected_pixel, abs=0.25)


def test_exported_intrinsic_matrix_equals_input():
    assert build_site(ANISOTROPIC_CAMERA).camera.to_json()["K"] == [[800, 0, 351.5], [0, 873, 307.5], [0, 0, 1]]


def test_render_frame_fills_corners_of_distorted_image():
    site = build_site({"size": [192, 108], "focal": 100, "distortion": [-0.3, 0.1]}, {"sheet": build_panel_model(9)})
    frame, labels = render_once(site, [build_centred_instance(site, "sheet", 0, 0, 2)], background=(0, 255, 0))
    assert (labels.instance_mask == 1).all()
    assert frame.image[..., 1].min() > 200
    assert frame.image[..., 0].min() > 40  # the background has no red


@pytest.mark.parametrize("finish", ["plain", "window"])
def test_labels_assign_transparent_windows_to_their_car(finish):
    models = {
        "opaque": build_glazed_car(Material("glass")),
        "clear": build_glazed_car(Material("glass", alpha=0.3, finish=finish)),
    }
    site = build_site({"height": 1.4, "focal": 600}, models)
    person_behind = Instance(2, "person-1", "person", (-0.5, 12, 0))
    with open_renderer(site) as render:
        opaque_frame, opaque_labels = render([Instance(1, "opaque", "car", (0, 10, 0)), person_behind])
        clear_frame, clear_labels = render([Instance(1, "clear", "car", (0, 10, 0)), person_behind])
    assert np.array_equal(opaque_labels.instance_mask, clear_labels.instance_mask)
    assert np.array_equal(opaque_frame.depth, clear_frame.depth)
    assert not np.array_equal(opaque_frame.image, clear_frame.image)


def test_labels_exclude_alpha_cutouts_but_not_uniform_transparency():
    y, x = (np.mgrid[:500, :500] + 0.5) / 500
    disc_mask = np.hypot((x + 0.5) % 1 - 0.5, y - 0.5) < 0.4
    models = {
        "cutout": build_panel_model(material=Material("cutout", alpha=disc_mask.astype(float))),
        "tinted": build_panel_model(material=Material("tinted", alpha=0.3)),
    }
    site = build_site(models=models)
    instances = [
        build_centred_instance(site, "cutout", -0.8, 0, 10),
        build_centred_instance(site, "tinted", 0.8, 0, 10, id=2),
    ]
    _, labels = render_once(site, instances)
    cutout, tinted = labels.annotations
    assert cutout["area"] == pytest.approx(5027, rel=0.03)
    assert cutout["occlusion"] == 0
    assert cutout["full_bbox"][2:] == [80, 80]
    assert tinted["area"] == 10_000


@pytest.mark.parametrize("quality", ["draft", "default", "high"])
def test_render_frame_never_blends_ids_or_depths(quality):
    site = build_site(models={"near": build_panel_model(0.3), "far": build_panel_model(2)}, output={"quality": quality})
    instances = [
        build_centred_instance(site, "near", 0.2013, 0.0021, 5),
        build_centred_instance(site, "far", 0, 0, 20, id=200),
    ]
    frame, labels = render_once(site, instances)
    assert set(np.unique(labels.instance_mask)) == {0, 1, 200}
    assert frame.depth[labels.instance_mask == 1] == pytest.approx(5, abs=1e-3)
    assert frame.depth[labels.instance_mask == 200] == pytest.approx(20, abs=1e-3)
    assert not ((frame.depth > 5.01) & (frame.depth < 19.99)).any()


def test_instance_map_preserves_300_ids_in_png():
    site = build_site(models={"tile": build_panel_model(0.12)})
    instance_ids = [*range(1, 299), 2049, 24001]
    tiles = [
        build_centred_instance(site, "tile", index % 20 * 0.18 - 1.7, index // 20 * 0.18 - 1.3, 10, id=instance_id)
        for index, instance_id in enumerate(instance_ids)
    ]
    _, labels = render_once(site, tiles)
    decoded_map = Image.open(io.BytesIO(encode_image(labels.instance_mask, ".png")))
    assert [annotation["instance_id"] for annotation in labels.annotations] == instance_ids
    assert np.unique(decoded_map).tolist() == [0, *instance_ids]


def test_labels_separate_instances_of_one_model():
    cars = [Instance(index + 1, "sedan", "car", (3 * index - 4.5, 18, 0), 90) for index in range(4)]
    with open_renderer(build_site(STREET_CAMERA)) as render:
        first_annotations = render_annotations(render, *cars[:3])
        second_annotations = render_annotations(render, *cars)
    assert len(first_annotations) == 3
    assert len(second_annotations) == 4
    for annotation in first_annotations + second_annotations:
        assert annotation["category_id"] == 1
        assert annotation["model"] == "sedan"


def test_masks_of_panels_2_mm_apart_are_disjoint():
    site = build_site(models={"panel": build_panel_model()})
    panels = [
        build_centred_instance(site, "panel", 0, 0, 10),
        build_centred_instance(site, "panel", 0.5, 0, 10.002, id=2),
    ]
    _, labels = render_once(site, panels)
    front, back = labels.annotations
    assert not (decode_mask(front) & decode_mask(back)).any()
    assert front["area"] == 10_000
    assert back["area"] == 5000
    assert back["occlusion"] == 0.5


def test_labels_measure_occlusion_and_truncation():
    wall = {"world": [[-1.2, 8], [0, 8]], "height": 8}
    site = build_site(models={"panel": build_panel_model()}, layout={"walls": wall})
    with open_renderer(site) as render:
        (half_occluded,) = render_annotations(render, build_centred_instance(site, "panel", 0, 0, 10))
        (half_truncated,) = render_annotations(render, build_centred_instance(site, "panel", 2, 0, 10))
        fully_occluded = render_annotations(render, build_centred_instance(site, "panel", -0.75, 0, 10))
        behind_camera = render_annotations(render, build_centred_instance(site, "panel", 0, 0, -10))
    keys = "area", "bbox", "full_bbox", "occlusion", "truncation"
    assert [half_occluded[key] for key in keys] == [5000, [200, 100, 50, 100], [150, 100, 100, 100], 0.5, 0]
    assert [half_truncated[key] for key in keys] == [5000, [350, 100, 50, 100], [350, 100, 100, 100], 0, 0.5]
    assert fully_occluded == []
    assert behind_camera == []


def test_labels_include_car_that_extends_behind_camera():
    site = build_site({"height": 1.2, "focal": 200})
    _, labels = render_once(site, [Instance(1, "estate", "car", (1.6, 1.5, 0), 90)])
    (car,) = labels.annotations
    assert car["area"] > 10_000
    assert car["truncation"] > 0.5
    assert car["occlusion"] == 0
    assert car["box_3d"]["corners_px"][0] is None


def test_3d_box_encloses_mask_in_consecutive_frames():
    site = build_site(STREET_CAMERA | {"distortion": [0.05, 0, 0.002, 0]})
    camera = {key: np.array(value) for key, value in site.camera.to_json().items()}
    rotation_vector, _ = cv2.Rodrigues(camera["R"])
    unit_corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    with open_renderer(site) as render:
        for x in (-3, 3) * 5:
            (car,) = render_annotations(render, Instance(1, "sedan", "car", (x, 16, 0), 35, (1.1, 0.9, 1)))
            yaw_rotation, _ = cv2.Rodrigues(np.radians([0, 0, car["yaw"]]))
            corners = unit_corners * car["box_3d"]["size"] @ yaw_rotation.T + car["box_3d"]["centre"]
            pixels, _ = cv2.projectPoints(corners, rotation_vector, camera["t"], camera["K"], camera["distortion"])
            assert np.array(car["box_3d"]["corners_px"]) == pytest.approx(pixels[:, 0], abs=0.1)

            hull = cv2.convexHull(np.float32(pixels))
            mask_pixels = np.argwhere(decode_mask(car))[:, ::-1].astype(float).tolist()
            assert min(cv2.pointPolygonTest(hull, pixel, True) for pixel in mask_pixels) > -0.3
            assert len(mask_pixels) > 0.55 * cv2.contourArea(hull)


def test_labels_ignore_tiny_objects_and_keep_split_objects_whole():
    site = build_site(layout={"occluders": {"pixels": [[199.5, 100], [199.5, 299]], "width": 10}})
    distant_person = Instance(1, "person-1", "person", (40, 570, 0), 90, (3, 3, 1))
    _, labels = render_once(site, [distant_person, Instance(2, "sedan", "car", (0, 45, 0))])
    person, car = labels.annotations
    assert person["bbox"][3] == 3
    assert person["iscrowd"] == 1
    assert (labels.semantic_mask[decode_mask(person)] == IGNORE_LABEL).all()
    _, component_map = cv2.connectedComponents(decode_mask(car).astype(np.uint8))
    assert component_map.max() == 2
    assert car["iscrowd"] == 0
    assert 0.08 < car["occlusion"] < 0.18
    assert car["bbox"] == car["full_bbox"]


def test_yaw_labels_give_direction_of_front():
    on_axis_position = (-16 * np.sin(np.pi / 6), 16 * np.cos(np.pi / 6), 0)
    with open_renderer(build_site(STREET_CAMERA | {"pan": 30}), 100) as render:
        rear_frame, rear_labels = render([Instance(1, "sedan", "car", on_axis_position, 120)])
        front_frame, front_labels = render([Instance(1, "sedan", "car", on_axis_position, 300)])
        (facing_left,) = render_annotations(render, Instance(1, "sedan", "car", on_axis_position, 210))
        (off_axis,) = render_annotations(render, Instance(1, "sedan", "car", (-3, 16, 0), 120))
    assert rear_labels.annotations[0]["yaw_camera"] == 0
    assert front_labels.annotations[0]["yaw_camera"] == 180
    assert facing_left["yaw_camera"] == 90
    assert count_red_pixels(rear_frame.image) > 20  # the tail lamps
    assert count_red_pixels(front_frame.image) == 0
    front_x, _ = np.mean(facing_left["box_3d"]["corners_px"][4:], axis=0)
    assert front_x < 240
    assert off_axis["yaw_camera"] == 0
    assert off_axis["yaw_view"] == pytest.approx(30 - np.degrees(np.arctan(3 / 16)), abs=0.01)


def test_distractors_occlude_objects_and_have_no_label():
    site = build_site(models={"panel": build_panel_model(), "slab": build_box_model(0.5, 0.01, 2)})
    distractor = Instance(2, "slab", None, (0.25, 9, 4))
    _, labels = render_once(site, [build_centred_instance(site, "panel", 0, 0, 10), distractor])
    (panel,) = labels.annotations
    assert panel["instance_id"] == 1
    assert panel["occlusion"] == 0.5
    assert set(np.unique(labels.instance_mask)) == {0, 1}
    assert set(np.unique(labels.semantic_mask)) == {0, 1}


def test_ignore_regions_become_crowd_annotations():
    site = build_site(
        models={"panel": build_panel_model()},
        ignore={"boxes": [[100, 100, 199, 149]]},
        objects={"model": "sedan", "world": [0, 40]},
    )
    _, labels = render_once(site, [build_centred_instance(site, "panel", 0, 0, 10)])
    panel, ignore_region = labels.annotations
    assert panel["iscrowd"] == 0
    assert panel["bbox"] == [150, 100, 100, 100]
    assert ignore_region["iscrowd"] == 1
    assert ignore_region["bbox"] == [100, 100, 50, 50]
    assert np.array_equal(labels.semantic_mask == IGNORE_LABEL, decode_mask(ignore_region))


def test_custom_category_is_labelled_with_its_id():
    site = build_site(
        models={"box": build_box_model(1, 1, 1)}, category="crate", objects={"model": "box", "world": [0, 40]}
    )
    _, labels = render_once(site, [Instance(1, "box", "crate", (0, 40, 0))])
    assert [annotation["category_id"] for annotation in labels.annotations] == [8]
    assert np.unique(labels.semantic_mask).tolist() == [0, 8]
    assert labels.custom_categories == ["crate"]
