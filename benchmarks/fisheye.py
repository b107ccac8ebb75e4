"""Measure the labels of a fisheye against `cv2.fisheye`.

    python benchmarks/fisheye.py

Cars and people are rendered from 0 to 85 degrees off the axis of an overhead camera, at 1280x1280.
"""

import cv2
import numpy as np
import shapely

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.dataset.annotations import Annotation, build_frame_labels
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.frame_spec import FrameSpec, Instance, Lighting
from sitesynth.addon.core.site.site import Site
from sitesynth.common.arrays import Array, Mask, Points2D, Points3D

CAMERA_TABLE = {
    "size": [1280, 1280],
    "model": "fisheye",
    "focal": [396, 397],
    "principal_point": [643, 637],
    "distortion": [-0.03, 0.008, -0.002, 0.0003],
    "field_of_view": 190,
    "height": 4,
    "tilt": 90,
}
ANGLES_DEG = (0, 30, 55, 70, 80, 85)
MODEL_NAMES = {"car": "sedan", "person": "person-1"}
EDGE_SAMPLE_COUNT = 4
"""Per triangle edge, whose image is a curve."""


def project_with_opencv(camera_record: Annotation, points: Points3D) -> Points2D:
    matrix, distortion, rotation, translation = (np.array(camera_record[key]) for key in ("K", "distortion", "R", "t"))
    camera_points = points.reshape(1, -1, 3) @ rotation.T + translation
    pixels, _ = cv2.fisheye.projectPoints(camera_points, np.zeros(3), np.zeros(3), matrix, distortion)
    return pixels.reshape(*points.shape[:-1], 2)


def measure_mask_error(mask: Mask, triangle_outlines: Array) -> tuple[float, float]:
    """Return the largest distance of a misclassified pixel from the mesh's silhouette, and the largest box error.

    Both are in pixels. The expected box is that of the pixel centres inside the silhouette.
    """
    tree = shapely.STRtree(np.asarray(shapely.polygons(triangle_outlines)))
    vertices = triangle_outlines.reshape(-1, 2)
    (left, top), (right, bottom) = vertices.min(axis=0).astype(int) - 2, vertices.max(axis=0).astype(int) + 3
    pixels = np.mgrid[left:right, top:bottom].reshape(2, -1).T
    is_expected = np.isin(np.arange(len(pixels)), tree.query(shapely.points(pixels), "intersects")[0])
    wrong_points = shapely.points(pixels[is_expected != mask[pixels[:, 1], pixels[:, 0]]])
    distances = [0.0]
    for point in wrong_points:
        neighbourhood = shapely.union_all(shapely.make_valid(tree.geometries[tree.query(point.buffer(1))]))
        distances.append(neighbourhood.boundary.distance(point))
    box, expected_box = (
        cv2.boundingRect(points.astype(np.int32)) for points in (np.argwhere(mask.T), pixels[is_expected])
    )
    return max(distances), float(abs(np.subtract(box, expected_box)).max())


def measure_instance(renderer: Renderer, site: Site, instance: Instance) -> dict[str, float]:
    labels = build_frame_labels(renderer.render_frame(FrameSpec(site.camera, (instance,), Lighting((1, 1, 1)))), site)
    (annotation,), model, record = labels.annotations, site.library[instance.model], site.camera.to_json()
    triangles = instance.to_world(model.vertices)[model.triangles]
    outlines = np.linspace(triangles, np.roll(triangles, -1, axis=1), EDGE_SAMPLE_COUNT, endpoint=False, axis=2)
    outline_pixels = project_with_opencv(record, outlines.reshape(len(triangles), -1, 3))
    errors = dict(zip(("mask", "box"), measure_mask_error(labels.instance_mask > 0, outline_pixels), strict=True))
    corners = project_with_opencv(record, instance.get_box_corners(model))
    errors["corners"] = abs(annotation["box_3d"]["corners_px"] - corners).max()
    if model.keypoints is not None:
        keypoints = project_with_opencv(record, instance.to_world(model.keypoints)) + 0.5
        errors["keypoints"] = abs(np.reshape(annotation["keypoints"], (-1, 3))[:, :2] - keypoints).max()
    return errors


def main() -> None:
    site = Site(build_scene_config([{"format": 1, "camera": CAMERA_TABLE, "output": {"quality": "draft"}}]))
    background = np.zeros((*site.camera.size[::-1], 3), np.uint8)
    with CyclesTracer(site.library, threads=1) as tracer:
        renderer = Renderer(site, tracer, lambda _: background)
        for category, model_name in MODEL_NAMES.items():
            for index, angle in enumerate(ANGLES_DEG):
                distance = site.camera.position[2] * np.tan(np.radians(angle))
                position = distance * np.cos(index), distance * np.sin(index), 0
                errors = measure_instance(renderer, site, Instance(1, model_name, category, position, 50 * index))
                print(f"{category} at {angle} degrees:", *(f"{name} {error:.3f} px" for name, error in errors.items()))


if __name__ == "__main__":
    main()
