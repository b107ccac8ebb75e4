"""The UA-DETRAC reader."""

import pytest
from support.dataset_samples import CAR_BOX, DETRAC_XML, write_detrac_dataset, write_image, write_text

from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.datasets.records import Annotation
from sitesynth.common.errors import SitesynthError

XML_WITH_ENTITIES = '<!DOCTYPE sequence [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;&a;">]><sequence name="&b;"/>'


def test_detrac_reader_reads_ignore_regions_and_no_yaw(tmp_path):
    dataset = read_dataset(write_detrac_dataset(tmp_path) / "MVI_1.xml")
    assert [image.path.name for image in dataset.images] == ["img00001.jpg", "img00003.jpg"]
    regions = [Annotation(name, (50, 0, 10, 8), ignored=True) for name in ("car", "van", "bus", "other vehicle")]
    assert dataset.images[0].annotations == (Annotation("car", CAR_BOX), *regions)
    assert dataset.images[1].annotations[0] == Annotation("other vehicle", (1.5, 2, 20, 10))


@pytest.mark.parametrize("nesting_depth", [1, 2])
def test_detrac_reader_accepts_published_layout(tmp_path, nesting_depth):
    for split, name in (("Train", "MVI_1"), ("Test", "MVI_2")):
        annotation_directory = tmp_path / (f"DETRAC-{split}-Annotations-XML/" * nesting_depth)
        write_text(annotation_directory / f"{name}.xml", DETRAC_XML.replace("MVI_1", name))
        for frame_number in (1, 3):
            write_image(tmp_path / ("DETRAC-Images/" * nesting_depth) / name / f"img{frame_number:05d}.jpg")
    assert read_dataset(tmp_path).images[0].path.parent.name == "MVI_2"
    assert read_dataset(tmp_path, default_split="train").images[0].path.parent.name == "MVI_1"


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("MVI_1.xml", XML_WITH_ENTITIES, "entity declarations are not supported"),
        ("MVI_1.xml", DETRAC_XML[:200], "not valid XML"),
        ("MVI_1.xml", DETRAC_XML.replace('"32"', '"-32"'), r"MVI_1\.xml, line 5: .*negative size"),
        ("MVI_1.xml", DETRAC_XML.replace('"others"', '"tank"'), "vehicle_type must be one of .*, got 'tank'"),
        ("MVI_1.xml", DETRAC_XML.replace('num="3"', 'num="1"'), "duplicate frame 1"),
        ("MVI_9.xml", DETRAC_XML.replace("MVI_1", "MVI_9"), "frame directory is missing"),
    ],
    ids=lambda value: value[:24],
)
def test_detrac_reader_reports_invalid_file(tmp_path, file_name, text, message):
    write_text(write_detrac_dataset(tmp_path) / file_name, text)
    with pytest.raises(SitesynthError, match=message):
        read_dataset(tmp_path)
