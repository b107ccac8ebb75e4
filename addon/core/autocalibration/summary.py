"""The sentences that summarize the estimates and their reliability, for the log and the scene file's header."""

from ..geometry.camera import rotation_to_angles
from .scene_geometry import SceneGeometry

CATEGORY_PLURALS = {
    "car": "cars",
    "person": "people",
    "motorcycle": "motorcycles",
    "bicycle": "bicycles",
    "lorry": "lorries",
    "bus": "buses",
}
_MIN_OBSERVED_FRACTION = 0.02
_MIN_RELIABLE_MATCH_COUNT = 40
_MAX_RELIABLE_HEIGHT_ERROR = 0.2
_MAX_RELIABLE_TILT_ERROR_DEG = 4
_MIN_TRACK_COUNT = 10


def describe_categories(geometry: SceneGeometry, is_category_specified: bool) -> str:
    fractions = geometry.category_fractions
    if is_category_specified:
        source = "as specified"
    elif geometry.detected_objects is None:
        source = "inferred from the shapes of the moving objects"
    else:
        source = "inferred from the detections"
    observed_names = [name for name in fractions if name in CATEGORY_PLURALS]
    distribution = ", ".join(f"{fractions[name]:.0%} {CATEGORY_PLURALS[name]}" for name in observed_names)
    subject = "category is" if len(geometry.categories) == 1 else "categories are"
    description = f"The {subject} {' and '.join(geometry.categories)}, {source}. Observed: {distribution or 'none'}."
    for category in geometry.categories:
        if category not in CATEGORY_PLURALS:
            description += f" Objects of {category} are placed where the other traffic is."
        elif fractions[category] < _MIN_OBSERVED_FRACTION:
            description += (
                f" Too few {CATEGORY_PLURALS[category]} were observed, so their regions are from other objects."
            )
    return description


def describe_camera(geometry: SceneGeometry) -> str:
    estimate = geometry.estimate
    _, tilt, _ = rotation_to_angles(estimate.camera.rotation)
    description = (
        f"The camera height is {estimate.camera.position[2]:.1f} m (standard error "
        f"{estimate.height_standard_error:.0%}) and the tilt is {tilt:.1f} degrees (standard error "
        f"{estimate.tilt_standard_error:.1f}). {geometry.verification}"
    )
    if field_of_view := estimate.camera.field_of_view:
        description += f" The black corners show a fisheye lens, of about {field_of_view:.0f} degrees."
    if estimate.camera.distortion:
        description += " Straight lines show barrel distortion."
    if (
        not geometry.is_verified
        or sum(observation.category is not None for observation in geometry.observations) < _MIN_RELIABLE_MATCH_COUNT
        or estimate.height_standard_error > _MAX_RELIABLE_HEIGHT_ERROR
        or estimate.tilt_standard_error > _MAX_RELIABLE_TILT_ERROR_DEG
    ):
        description += " The estimate is unreliable; check the visualization."
    return description


def describe_headings(geometry: SceneGeometry) -> str:
    if sum(observation.is_tracked for observation in geometry.observations) >= _MIN_TRACK_COUNT:
        return "Headings are estimated from tracks."
    return "Too few objects could be tracked between frames, so headings are estimated from their shapes."


def describe_backgrounds(geometry: SceneGeometry, group_count: int, blank_count: int, ignored_fraction: float) -> str:
    description = f"The frames show {group_count} lighting condition(s)."
    if blank_count:
        description += f" {blank_count} blank frame(s) were dropped."
    if geometry.detected_objects is not None:
        description += " Stationary objects were removed from the backgrounds."
    elif "car" in geometry.categories:
        description += " No detector was used, so textured ground without traffic is treated as possibly a parked car."
    else:
        description += " No detector was used; check the backgrounds for stationary people."
    return f"{description} Ignore regions cover {ignored_fraction:.0%} of the image."
