"""`scene.sitesynth_export`: the options of `sitesynth export`."""

import bpy
from bpy import props


class ExportSettings(bpy.types.PropertyGroup):
    format: props.EnumProperty(
        name="Format",
        description="Set the format of the exported dataset",
        items=(
            ("yolo", "YOLO", "Write a dataset for Ultralytics, with its data.yaml"),
            ("coco", "COCO", "Write a dataset with COCO annotation files"),
            ("voc", "Pascal VOC", "Write an XML file for each image"),
            ("kitti", "KITTI", "Write 3D boxes and the calibration for each image"),
            ("mot", "MOT", "Write the tracks of a dataset of clips"),
            ("mp4", "MP4", "Write a video for each clip of the dataset"),
        ),
    )
    labels: props.EnumProperty(
        name="Labels",
        description="Set the type of label to export",
        items=(
            ("boxes", "Boxes", "Export a box for each object"),
            ("masks", "Masks", "Export the outline of each object"),
            ("keypoints", "Keypoints", "Export the joints of each person"),
        ),
    )
    allow_unlabelled: props.BoolProperty(
        name="Allow Unlabeled Objects", description="Include the frames that may show objects without a label"
    )
    output_directory: props.StringProperty(
        name="Export Directory",
        description="Set the directory to export to. If empty, it is created next to the dataset",
        subtype="DIR_PATH",
    )


def register() -> None:
    bpy.utils.register_class(ExportSettings)
    bpy.types.Scene.sitesynth_export = props.PointerProperty(
        type=ExportSettings, description="Set how the dataset is exported"
    )


def unregister() -> None:
    del bpy.types.Scene.sitesynth_export
    bpy.utils.unregister_class(ExportSettings)
