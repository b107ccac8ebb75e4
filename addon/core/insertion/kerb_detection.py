"""Segmentation of road and pavement without labels.

The road is the ground that the ego vehicle could reach laterally without climbing a kerb. In all grids, rows run
forwards, columns run from right to left, and the camera is in the middle column.
"""

import cv2
import numpy as np

from ....common.arrays import Array, Mask

_MIN_KERB_HEIGHT_M = 0.045
_LATERAL_BASELINE_M = 0.4
"""A height step is measured between the cells at this distance to each side."""
_SMOOTHING_LENGTH_M = 3.0
"""A height step is averaged over this length of road."""
_EGO_HALF_WIDTH_M = 0.8
_MAX_PATH_CLEARANCE_M = 2.0
"""The ego path does not bend where it has this clearance on both sides."""
_MAX_KERB_DISTANCE_M = 35.0
"""Beyond this distance, depths are too coarse to resolve a kerb."""
_MIN_CONSENSUS_FRACTION = 0.8


def segment_road_and_pavement(
    heights: Array, visible_mask: Mask, collision_mask: Mask, cell_size_m: float
) -> tuple[Mask, Mask]:
    """Return the road mask and the pavement mask of a grid of ground `heights`. Ambiguous cells are in neither."""
    smoothing_rows = round(_SMOOTHING_LENGTH_M / cell_size_m) | 1
    centre_column = visible_mask.shape[1] // 2

    # Shear the grids so that the ego path is the centre column.
    height_steps = _compute_height_steps(heights, visible_mask, cell_size_m, smoothing_rows)
    shifts = _estimate_ego_path(visible_mask & (abs(height_steps) < _MIN_KERB_HEIGHT_M), cell_size_m) - centre_column
    heights, visible_mask, collision_mask = (
        _shift_rows(grid, shifts) for grid in (heights, visible_mask, collision_mask)
    )

    height_steps = _compute_height_steps(heights, visible_mask, cell_size_m, smoothing_rows)
    is_unobserved = cv2.blur(visible_mask.astype(np.float32), (1, smoothing_rows)) == 0
    road_mask, pavement_mask = np.zeros_like(visible_mask), np.zeros_like(visible_mask)
    kerb_width_cells = round(2 * _LATERAL_BASELINE_M / cell_size_m)
    for side, sign in ((np.s_[:, centre_column:], 1), (np.s_[:, centre_column::-1], -1)):
        outward_steps = height_steps[side] * sign
        outward_steps[:, : round(_EGO_HALF_WIDTH_M / cell_size_m)] = 0
        is_past_kerb = np.cumsum(outward_steps > _MIN_KERB_HEIGHT_M, axis=1) > 0
        # The ground steps down again past a traffic island, for example.
        is_past_descent = np.cumsum(is_past_kerb & (outward_steps < -_MIN_KERB_HEIGHT_M), axis=1) > 0
        is_reachable = np.cumsum(collision_mask[side] | is_unobserved[side], axis=1) == 0
        road_mask[side] = ~is_past_kerb & is_reachable
        pavement_mask[side] = np.roll(is_past_kerb, kerb_width_cells, axis=1) & is_past_kerb & ~is_past_descent
    pavement_mask[round(_MAX_KERB_DISTANCE_M / cell_size_m) :] = False

    road_mask = _filter_by_row_consensus(road_mask, visible_mask, smoothing_rows)
    pavement_mask = _filter_by_row_consensus(pavement_mask, visible_mask, smoothing_rows)
    return _shift_rows(road_mask, -shifts), _shift_rows(pavement_mask, -shifts)


def _compute_height_steps(heights: Array, visible_mask: Mask, cell_size_m: float, smoothing_rows: int) -> Array:
    """Compute the rise of the ground across each cell, from right to left, in metres."""
    offset = round(_LATERAL_BASELINE_M / cell_size_m)
    kernel_size = (1, smoothing_rows)
    is_measurable = np.roll(visible_mask, -offset, axis=1) & np.roll(visible_mask, offset, axis=1)
    steps = (np.roll(heights, -offset, axis=1) - np.roll(heights, offset, axis=1)) * is_measurable
    return cv2.blur(steps, kernel_size) / np.maximum(cv2.blur(is_measurable.astype(float), kernel_size), 0.3)


def _estimate_ego_path(flat_mask: Mask, cell_size_m: float) -> Array:
    """Return the column, in each row, of a path that stays on flat ground and steers away from its edges."""
    closed_mask = cv2.morphologyEx(flat_mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 3)))
    edge_distances = cv2.distanceTransform(closed_mask, cv2.DIST_L2, 3) * cell_size_m
    clearances = cv2.blur(np.minimum(edge_distances, _MAX_PATH_CLEARANCE_M), (1, 9))
    columns = [flat_mask.shape[1] // 2]
    for row_index, row in enumerate(clearances[1:], 1):
        column = int(np.clip(columns[-1], 2, len(row) - 3))
        gradient = row[column + 1 : column + 3].sum() - row[column - 2 : column].sum()
        if abs(gradient) > cell_size_m and row_index % 2:  # steer by at most one column in two rows
            column += int(np.sign(gradient))
        columns.append(column)
    return np.array(columns)


def _shift_rows(grid: Array, shifts: Array) -> Array:
    """Shift each row cyclically towards lower column indices by its element of `shifts`."""
    return np.take_along_axis(grid, (np.arange(grid.shape[1]) + shifts[:, None]) % grid.shape[1], axis=1)


def _filter_by_row_consensus(mask: Mask, visible_mask: Mask, radius_rows: int) -> Mask:
    """Keep a cell of `mask` only if most visible cells within `radius_rows` in its column are also in `mask`."""
    kernel_size = (1, 2 * radius_rows + 1)
    agreeing_fraction = cv2.blur((mask & visible_mask).astype(np.float32), kernel_size)
    visible_fraction = cv2.blur(visible_mask.astype(np.float32), kernel_size)
    return mask & (agreeing_fraction > _MIN_CONSENSUS_FRACTION * visible_fraction)
