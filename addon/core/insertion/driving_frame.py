"""The dataset-independent representation of a real driving frame."""

from dataclasses import dataclass, field

import numpy as np
import shapely

from ....common.arrays import Array, DepthMap, IdMap, Mask, RgbImage
from ..geometry.camera import Camera
from ..site.layout.faces import Layout, build_horizontal_face

GROUND_PLANE_LAYOUT = Layout([build_horizontal_face("ground", shapely.box(-500, -500, 500, 500))])
"""The layout of every driving frame. All other geometry is in the frame's depth map."""


@dataclass(frozen=True, eq=False)
class DrivingFrame:
    """An image with its camera, depth and optional labels.

    World coordinates are the ego vehicle's: x forward, y left, z up. The ground is near z = 0, and need not be flat.

    Attributes:
        name: The frame's name without any directory. It seeds the frame's randomization.
        image: The real image.
        camera: Its camera.
        depth: Metres along the optical axis, or 0 where it is unknown.
        edge_tolerance_px: The maximum displacement of an edge in `depth`.
        relative_depth_error: The expected error of a depth, as a fraction of it.
        instance_ids: Cityscapes instance ids, if the frame has segmentation labels.
        boxes: (N, 8, 3) corners of the labelled 3D boxes, in the order of `Instance.get_box_corners`.
        exclusion_mask: Where no object may be inserted, such as on the ego vehicle.
        ego_vehicle_mask: Where the ego vehicle is visible. It receives no shadows.
    """

    name: str
    image: RgbImage
    camera: Camera
    depth: DepthMap
    edge_tolerance_px: int = 0
    relative_depth_error: float = 0.008
    instance_ids: IdMap | None = None
    boxes: Array = field(default_factory=lambda: np.empty((0, 8, 3)))
    exclusion_mask: Mask | None = None
    ego_vehicle_mask: Mask | None = None

    def compute_ray_slopes(self, rows: slice, columns: slice) -> Array:
        """Compute the (h, w) descent per metre of depth of the rays through `image[rows, columns]`."""
        camera = self.camera
        x = (np.arange(columns.start, columns.stop, dtype=np.float32) - camera.principal_point[0]) / camera.focal[0]
        y = (np.arange(rows.start, rows.stop, dtype=np.float32) - camera.principal_point[1]) / camera.focal[1]
        down_x, down_y, down_z = (-camera.rotation[:, 2]).tolist()
        return down_x * x + (down_y * y + down_z)[:, None]
