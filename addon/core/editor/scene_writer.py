"""Conversion of a document to a scene file and to options of `sitesynth generate`."""

from pathlib import Path

import tomlkit

from ....common.errors import SitesynthError
from ....common.files import write_atomic
from ..config.loader import MAX_SCENE_FILE_BYTES
from ..config.schema import SceneConfig
from ..site.layout.mesh_files import get_mesh_cache_directory
from .document import Document, get_setting, make_paths_relative, map_paths
from .schema import list_table_keys

_HEADER_COMMENT = "# Saved by sitesynth's panel, which may save over it."
"""The marker of files that may be overwritten. Files of earlier releases have it too, so it must not change."""


def write_scene(document: Document, path: Path, relative_paths: bool = True) -> None:
    """Write the scene tables of `document` to `path` as TOML.

    Args:
        relative_paths: Whether to store file paths relative to `path`, so that the files can be moved together.

    Raises:
        SitesynthError: `path` exists and was not written by this function, or the content is too large to load.
    """
    if path.exists() and not _has_header_comment(path):
        raise SitesynthError(f"{path}: the file exists and was not saved from this panel; choose another name")
    tables = (
        make_paths_relative(_copy_cached_meshes(document, path), path.parent.resolve()) if relative_paths else document
    )
    text = tomlkit.dumps({key: tables[key] for key in SceneConfig.get_keys() if key in tables})
    content = f"{_HEADER_COMMENT}\n{text}".encode()
    if len(content) > MAX_SCENE_FILE_BYTES:
        raise SitesynthError(
            f"a scene file must be at most {MAX_SCENE_FILE_BYTES:,} bytes, got {len(content):,}; "
            "give the layout meshes as files"
        )
    write_atomic(path, content, path.parent)


def build_generate_arguments(document: Document) -> list[str]:
    """Return the settings of the `panel` table as options of `sitesynth generate`."""
    settings = {key: get_setting(document, "panel", key) for key in list_table_keys("panel")}
    return [f"--{key}={value}" for key, value in settings.items() if value is not None]


def _copy_cached_meshes(document: Document, scene_path: Path) -> Document:
    """Copy the files of Blender's large layout meshes from the cache to NAME-meshes/, and refer to the copies."""
    directory = scene_path.resolve().with_name(f"{scene_path.stem}-meshes")

    def copy_if_cached(path_text: str) -> str:
        if (path := Path(path_text)).parent != get_mesh_cache_directory():
            return path_text
        write_atomic(directory / path.name, path.read_bytes())
        return str(directory / path.name)

    return map_paths(document, copy_if_cached)


def _has_header_comment(path: Path) -> bool:
    header = _HEADER_COMMENT.encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header
