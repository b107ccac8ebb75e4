"""The export stage of a fit, and the camera, region of interest and threshold that its model files carry.

Only the stage imports torch.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from ....addon.core.config.conversion import build_camera
from ....addon.core.config.loader import build_scene_config, read_scene_geometry
from ....addon.core.config.schema import LayoutConfig, SceneConfig
from ....addon.core.geometry.camera import Camera
from ....addon.core.geometry.polygons import extract_polygons
from ....addon.core.site.layout.builder import build_layout
from ....addon.core.site.layout.terrain import FLAT_TERRAIN, Terrain
from ....addon.core.site.regions import Region, build_regions
from ....addon.core.site.site import Site
from ....common.cli import logger
from ....common.errors import SitesynthError, prefix_errors
from ....common.files import read_json
from ....common.run_directory import DATASET_MANIFEST_NAME
from ....evaluation.models.metadata import CameraParameters, DeploymentInfo
from ....evaluation.preprocessing import compute_input_size
from .layout import FitLayout
from .verdict import read_validation

OUTLINE_STEP_M = 1.0
"""Ground edges are subdivided at this interval, since lens distortion bends them."""
OUTLINE_TOLERANCE_PX = 0.5
MAX_CLOSED_GAP_PX = 2
"""Adjacent regions of the ground map merge across gaps up to this width."""


def export_detector(layout: FitLayout, site: Site) -> str:
    """Write the final run's model as safetensors, as ONNX and in the YOLO layout. Return the stage's summary."""
    from ....evaluation.deployment.layouts import DenseExporter
    from ....evaluation.models.checkpoint import read_model_checkpoint, write_model_checkpoint
    from ....evaluation.models.onnx_export import write_onnx

    deployment = build_deployment_info(layout, site.calibrated_camera, site.regions, site.layout.terrain)
    checkpoint = replace(read_model_checkpoint(layout.final_run_directory), deployment=deployment)
    config = checkpoint.model_config
    write_model_checkpoint(checkpoint, layout.model_path)
    write_onnx(checkpoint, layout.onnx_path)
    if config.train_config.model == "one-stage":  # --train-set can select another
        input_size = compute_input_size(site.calibrated_camera.size, config.image_size)
        DenseExporter(checkpoint).write_model("yolo", input_size, layout.yolo_path)
    return f"input images are resized to a shorter side of {config.image_size} px"


def build_deployment_info(
    layout: FitLayout, camera: Camera, regions: Sequence[Region], terrain: Terrain = FLAT_TERRAIN
) -> DeploymentInfo:
    validation = read_validation(layout.validation_path)
    return DeploymentInfo(
        frame_size=camera.size,
        camera=CameraParameters(**camera.to_json()),
        region_of_interest=_project_regions(camera, regions, terrain) or None,
        threshold=validation.threshold if validation else None,
    )


def complete_deployment_info(deployment: DeploymentInfo, model_path: Path) -> DeploymentInfo:
    """Read the scene from the fit's directory if the model file lacks it, as in release 0.5.0.

    Args:
        deployment: From the model's metadata.
        model_path: A run directory or a model file.
    """
    layout = FitLayout(model_path if model_path.is_dir() else model_path.parent)
    is_fit_model = model_path in (layout.root, layout.model_path, layout.onnx_path) and layout.manifest_path.exists()
    if deployment.camera or not is_fit_model:
        return deployment
    try:
        scene = _read_fit_scene(layout)
        camera = build_camera(scene.camera)
        regions = build_regions(scene.regions, camera, build_layout(LayoutConfig(), camera))
    except SitesynthError as error:
        logger.warning("warning: the camera and the region of interest of %s are unknown: %s", layout.root, error)
        return deployment
    return build_deployment_info(layout, camera, regions)


def _read_fit_scene(layout: FitLayout) -> SceneConfig:
    """Read the estimated scene or, after `--scene`, the record of it in the synthetic dataset."""
    if layout.scene_path.exists():
        return read_scene_geometry(layout.scene_path)
    manifest_path = layout.synthetic_directory / DATASET_MANIFEST_NAME
    manifest = read_json(manifest_path)
    with prefix_errors(manifest_path, KeyError, TypeError):
        return build_scene_config([{key: manifest["settings"][key] for key in ("format", "camera", "regions")}])


def _project_regions(camera: Camera, regions: Sequence[Region], terrain: Terrain) -> list[list[tuple[float, float]]]:
    """Return the outlines, in pixels, of the visible part of the union of `regions`."""
    ground = shapely.union_all([region.shape for region in regions]).intersection(
        terrain.compute_visible_ground(camera)
    )
    projected = shapely.transform(
        ground.segmentize(OUTLINE_STEP_M), lambda points: camera.project_points(terrain.to_world(points))
    )
    radius_px = MAX_CLOSED_GAP_PX / 2
    closed = shapely.make_valid(projected).buffer(radius_px, join_style="mitre").buffer(-radius_px, join_style="mitre")
    return [
        [(round(x, 1), round(y, 1)) for x, y in polygon.exterior.coords[:-1]]
        for polygon in extract_polygons(closed.simplify(OUTLINE_TOLERANCE_PX))
    ]
