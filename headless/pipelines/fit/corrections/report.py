"""The sections of report.html on the effect of corrections, and on how to make more."""

from xml.etree.ElementTree import Element

from .....common.html_report import build_element, build_table
from ..layout import FitLayout
from .verdict import LabelComparison


def build_correction_sections(layout: FitLayout, comparison: LabelComparison | None) -> list[Element]:
    sections = []
    if comparison:
        sections += _build_comparison_sections(comparison)
    if layout.review_directory.exists():
        directory_name = layout.review_directory.relative_to(layout.root).as_posix()
        sections.append(
            build_element(
                "p",
                f"{directory_name} has the frames that are most worth checking, pre-labelled: cvat.zip for CVAT, and "
                "label-studio.json with label-studio.xml for Label Studio. Correct as many as you can, in order, and "
                "repeat the fit's command with --labels EXPORTED_FILE.",
            )
        )
    return [build_element("h2", "Corrections"), *sections] if sections else []


def _build_comparison_sections(comparison: LabelComparison) -> list[Element]:
    before, after = comparison.before, comparison.after
    rows = [("AP50", before.ap50, after.ap50), ("AP75", before.ap75, after.ap75)]
    rows += [
        (f"AP50 of {name}, {count} object(s)", before.category_ap50[name], after.category_ap50[name])
        for name, count in comparison.object_counts.items()
    ]
    rows.append(("Threshold with the best F1", before.threshold, after.threshold))
    headers = ("Before", "After (exported)") if comparison.is_accepted else ("Before (exported)", "After (rejected)")
    return [
        build_element(
            "p",
            f"The last round trained on {comparison.training_frame_count} corrected frame(s). These scores are on "
            f"{comparison.frame_count} others, which are held out. They replace the teacher's limits above.",
        ),
        build_table(("Measure", *headers), rows),
    ]
