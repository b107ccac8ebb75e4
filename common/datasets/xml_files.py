"""Parsing of XML annotation files, with the line of each element for error messages."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..errors import SitesynthError
from .parsing import read_limited_bytes

_HEADER_BYTES = 4096
_LOCATION_ATTRIBUTE = " location"
"""The parser stores each element's file and line here. The space keeps it distinct from all XML attribute names."""


def read_xml(path: Path, root_tag: str) -> Element:
    """Return the root element. Entity declarations are rejected, because their expansion is unbounded."""
    parser = expat.ParserCreate()
    builder = TreeBuilder()

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        builder.start(tag, attributes | {_LOCATION_ATTRIBUTE: f"{path}, line {parser.CurrentLineNumber}"})

    def reject_entity(*_: object) -> None:
        raise SitesynthError(f"{path}: XML entity declarations are not supported; delete the declaration")

    parser.StartElementHandler = start_element
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = reject_entity
    try:
        parser.Parse(read_limited_bytes(path), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise SitesynthError(f"{path}: not valid XML: {error}") from error
    root = builder.close()
    if root.tag == "annotations" != root_tag:
        raise SitesynthError(f"{path}: this is CVAT's own XML format; export the task as COCO, YOLO or Pascal VOC")
    if root.tag != root_tag:
        raise SitesynthError(f"{path}: the root element must be <{root_tag}>, got <{root.tag}>")
    return root


def get_location(element: Element) -> str:
    """Return the file and line of an element from `read_xml`, such as "a.xml, line 3"."""
    return element.attrib[_LOCATION_ATTRIBUTE]


def has_tag_near_start(path: Path, tag: str) -> bool:
    """Check that `tag` occurs near the start of a file, without parsing it."""
    with path.open("rb") as file:
        return f"<{tag}".encode() in file.read(_HEADER_BYTES).replace(b"\0", b"")  # UTF-16 has null bytes
