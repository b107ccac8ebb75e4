"""`scene.sitesynth_training`: the options of `sitesynth fit` and `sitesynth predict`."""

from typing import Any

import bpy
from bpy import props

from ..actions import detection_view

_DEFAULT_MINUTES = 30
_MAX_MINUTES = 24 * 60
_DEFAULT_SCORE_THRESHOLD = 0.5


def _show_result(settings: Any, context: Any) -> None:
    detection_view.select_result(settings.result_number)


class TrainingSettings(bpy.types.PropertyGroup):
    footage: props.StringProperty(
        name="Footage",
        description="Learn from this video or directory of frames. If empty, the background's footage is used",
        subtype="FILE_PATH",
    )
    use_scene: props.BoolProperty(
        name="Use This Scene",
        description="Render the training frames from this scene, instead of one that is estimated from the footage",
        default=True,
    )
    categories: props.StringProperty(
        name="Categories", description="List the categories to detect, such as car,person. If empty, they are inferred"
    )
    minutes: props.FloatProperty(
        name="Minutes",
        description="Set the time budget. Raising it after a fit has finished trains its detector further",
        default=_DEFAULT_MINUTES,
        min=0.1,
        soft_min=2,
        max=_MAX_MINUTES,
        step=100,
        precision=1,
    )
    run_directory: props.StringProperty(
        name="Detector Directory",
        description="Set the directory that Fit writes the detector to, and that Detect reads it from",
        subtype="DIR_PATH",
    )
    teacher: props.StringProperty(
        name="Teacher",
        description="Name the pretrained detector to learn from, or enter none. If empty, the default one is used",
    )
    labels: props.StringProperty(
        name="Corrections",
        description="Train also on these corrected frames, as CVAT or Label Studio export them",
        subtype="FILE_PATH",
    )
    overrides: props.StringProperty(
        name="Overrides", description="Override training settings, such as image_size=720, separated by spaces"
    )
    detection_input: props.StringProperty(
        name="Input", description="Detect objects in this image, video or directory", subtype="FILE_PATH"
    )
    score_threshold: props.FloatProperty(
        name="Confidence Threshold",
        description="Skip detections with a lower score. Fit sets it to the value that it recommends",
        default=_DEFAULT_SCORE_THRESHOLD,
        min=0,
        max=1,
        subtype="FACTOR",
    )
    result_number: props.IntProperty(
        name="Result", description="Show the result of this file of the input", default=1, min=1, update=_show_result
    )


def register() -> None:
    bpy.utils.register_class(TrainingSettings)
    bpy.types.Scene.sitesynth_training = props.PointerProperty(
        type=TrainingSettings, description="Set how a detector is fitted and run"
    )


def unregister() -> None:
    del bpy.types.Scene.sitesynth_training
    bpy.utils.unregister_class(TrainingSettings)
