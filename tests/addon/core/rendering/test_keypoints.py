import cv2
import numpy as np
import pytest
from support.scenes import build_box_model, build_site, open_renderer

from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.assets.keypoints import KEYPOINT_NAMES
from sitesynth.common.categories import CATEGORY_IDS

pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

CAMERA = {"size": [300, 400], "focal": 900, "height": 1.2, "distortion": [-0.2, 0.05, 0, 0]}
FACING_CAMERA_YAW = 270
FACING_AWAY_YAW = 90
# COCO's visibility flags.
OCCLUDED = 1
VISIBLE = 2


def build_standing_person(site, position, yaw=FACING_CAMERA_YAW):
    model_names = site.library.build_selector_index("person")["standing"]
    adult_name = next(name for name in model_names if site.library[name].size[2] > 1.6)
    return Instance(1, adult_name, "person", position, yaw)


def get_person_annotation(labels):
    return next(annotation for annotation in labels.annotations if annotation["category_id"] == CATEGORY_IDS["person"])


def get_keypoints(labels):
    """Return the person's (x, y, visibility) by keypoint name."""
    return dict(zip(KEYPOINT_NAMES, np.reshape(get_person_annotation(labels)["keypoints"], (17, 3)), strict=True))


def get_visibilities(labels, *names):
    keypoints = get_keypoints(labels)
    return [keypoints[name][2] for name in names]


def test_keypoints_match_opencv_projection_and_self_occlusion():
    site = build_site(CAMERA)
    person = build_standing_person(site, (0.2, 6, 0))
    with open_renderer(site) as render:
        _, front_labels = render([person])
        _, back_labels = render([build_standing_person(site, person.position, FACING_AWAY_YAW)])

    camera = {key: np.array(value) for key, value in site.camera.to_json().items()}
    rotation_vector, _ = cv2.Rodrigues(camera["R"])
    points = person.to_world(site.library[person.model].keypoints)
    expected_pixels, _ = cv2.projectPoints(points, rotation_vector, camera["t"], camera["K"], camera["distortion"])
    keypoints = get_keypoints(front_labels)
    pixels = np.array(list(keypoints.values()))[:, :2]
    assert pixels == pytest.approx(expected_pixels[:, 0] + 0.5, abs=0.02)
    assert get_person_annotation(front_labels)["num_keypoints"] == 17
    x, y = pixels.astype(int).T
    assert cv2.dilate(front_labels.instance_mask, np.ones((3, 3), np.uint8))[y, x].all()
    assert keypoints["left_shoulder"][0] > keypoints["right_shoulder"][0]  # the person faces the camera

    front_names = ("nose", "left_eye", "left_shoulder", "right_knee", "left_ankle")
    assert get_visibilities(front_labels, *front_names) == [VISIBLE] * 5
    assert get_visibilities(back_labels, "nose", "left_eye", "right_eye") == [OCCLUDED] * 3
    assert get_visibilities(back_labels, "left_knee", "right_ankle") == [VISIBLE] * 2


def test_keypoints_are_occluded_behind_objects_and_absent_outside_image():
    wall = {"world": [[-3, 5], [-0.2, 5]], "height": 0.8}
    site = build_site(CAMERA, {"crate": build_box_model(0.9, 0.2, 0.8)}, layout={"walls": wall})
    with open_renderer(site) as render:
        _, wall_labels = render([build_standing_person(site, (-0.6, 6, 0))])
        _, crate_labels = render([build_standing_person(site, (0.5, 6, 0)), Instance(2, "crate", None, (0.4, 5, 0))])
        _, close_up_labels = render([build_standing_person(site, (0, 2.7, 0))])
    for labels in (wall_labels, crate_labels):
        assert get_visibilities(labels, "nose", "left_knee", "right_ankle") == [VISIBLE, OCCLUDED, OCCLUDED]
    assert get_keypoints(close_up_labels)["left_ankle"].tolist() == [0, 0, 0]
    assert get_visibilities(close_up_labels, "left_shoulder") == [VISIBLE]
