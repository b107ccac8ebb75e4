"""The files of an augmented dataset. docs/guides/augmenting.md describes the format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ....common.categories import list_custom_categories
from ....common.errors import SitesynthError
from ....common.files import check_paths_disjoint, write_atomic
from ....common.images import encode_image
from ....common.run_directory import lock_shared_files
from ..dataset.indexing.snapshot import read_index_snapshot
from ..dataset.indexing.update import write_inferred_state
from ..dataset.records import write_record
from ..dataset.split_records import SplitRecords, SplitSummary
from .result import InsertionResult
from .sources.base import SourceDataset, SourceFrame


@dataclass(frozen=True)
class AugmentedDatasetWriter:
    """Writes the augmented frames of one split, in the format of their source.

    Attributes:
        root: The output directory.
        source: The split of the source dataset.
        temporary_directory: Where files are written before they are renamed.
    """

    root: Path
    source: SourceDataset
    temporary_directory: Path

    @property
    def records(self) -> SplitRecords:
        return SplitRecords(self.root, self.source.split)

    def prepare_frames(self, names: Iterable[str]) -> list[str]:
        """Check the index files, and return those of `names` that must be rendered.

        Raises:
            SitesynthError: If the output has a frame of one of these names that was made from other source files.
        """
        with lock_shared_files(self.root):
            snapshot = read_index_snapshot(self.records.read_group())
            complete_names = {frame.name for frame in snapshot.group.complete_frames}
            deleted_names = {frame.name for frame in snapshot.group.frames if frame.file_name in snapshot.deleted_files}
            missing_names = []
            for name in names:
                if name in complete_names:
                    self._check_source_unchanged(name)
                elif name not in deleted_names:
                    missing_names.append(name)
            if missing_names:
                write_inferred_state(snapshot, self.temporary_directory)
        return missing_names

    def write_frame(self, name: str, source_frame: SourceFrame, insertion: InsertionResult) -> None:
        """Write the files of a frame and then its record, so that a frame with a record is complete."""
        augmented = source_frame.build_augmented_files(insertion)
        source_files = self.source.get_frame_files(name)
        contents = dict.fromkeys(source_files.values()) | augmented.files  # None stands for a copy of the source
        image_file, mask_file = source_files["image"], self.source.get_inserted_mask_file(name)
        if insertion.objects:  # encoding as JPEG would change every pixel
            del contents[image_file]
            image_file = Path(image_file).with_suffix(".png").as_posix()
            contents[image_file] = encode_image(insertion.image, ".png")
        contents[mask_file] = encode_image(insertion.instance_id_map, ".png")
        for file_name, content in contents.items():
            if content is None:
                self._copy_source_file(file_name)
            else:
                write_atomic(self.root / file_name, content, self.temporary_directory)

        camera = source_frame.frame.camera
        image_entry = {
            "width": camera.size[0],
            "height": camera.size[1],
            "file_name": image_file,
            "inserted_file": mask_file,
            "instances_file": augmented.instances_file or mask_file,
            "real_objects_labelled": augmented.real_annotations is not None,
            "camera": camera.to_json(),
            "placement": [asdict(placement_count) for placement_count in insertion.placement_counts],
            "files": list(contents),
            "source_bytes": self._read_file_sizes(source_files),
        }
        annotations = [annotation | {"inserted": False} for annotation in augmented.real_annotations or ()]
        for inserted_object in insertion.objects:
            inserted_id = inserted_object.instance.id
            instance_id = augmented.instance_ids.get(inserted_id, inserted_id)
            fields = {"instance_id": instance_id, "inserted": True, "inserted_id": inserted_id}
            annotations.append(inserted_object.annotation | fields)
        write_record(
            self.records.get_record_path(name),
            image_entry,
            annotations,
            self.temporary_directory,
            custom_categories=list_custom_categories(insertion.category_ids),
        )

    def finalize_split(self, expected_names: Iterable[str] = ()) -> SplitSummary:
        """Update the indexes and previews. `expected_names` are the frames of all shards of a sharded run."""
        with lock_shared_files(self.root):
            for file_name in self.source.list_shared_files():
                self._copy_source_file(file_name)
            return self.records.finalize_split(self.temporary_directory, expected_names)

    def _check_source_unchanged(self, name: str) -> None:
        current_sizes = self._read_file_sizes(self.source.get_frame_files(name))
        recorded_sizes = self.records.read_image_entry(name)["source_bytes"]
        if any(current_sizes.get(role, size) != size for role, size in recorded_sizes.items()):
            raise SitesynthError(
                f"{self.records.get_record_path(name)}: the frame was made from other files than those in "
                f"{self.source.root}. Choose a new output directory, or delete this record to render the frame again"
            )

    def _copy_source_file(self, file_name: str) -> None:
        write_atomic(self.root / file_name, (self.source.root / file_name).read_bytes(), self.temporary_directory)

    def _read_file_sizes(self, files_by_role: Mapping[str, str]) -> dict[str, int]:
        paths = {role: self.source.root / file_name for role, file_name in files_by_role.items()}
        return {role: path.stat().st_size for role, path in paths.items() if path.exists()}


def check_output_disjoint(source: SourceDataset, names: Sequence[str], output_directory: Path) -> None:
    """Raise SitesynthError if writing the frames `names` could change the source, through links on either side."""
    check_paths_disjoint(output_directory, source.root)
    source_root = source.root.resolve()
    files = [Path(file_name) for name in names for file_name in source.get_frame_files(name).values()]
    directories = {file.parent for file in files}
    input_directories = {(source.root / file).resolve().parent for file in files}
    for directory in directories:
        input_directories.update((source.root / ancestor).resolve() for ancestor in (directory, *directory.parents))

    mask_directories = {Path(source.get_inserted_mask_file(name)).parent for name in names}
    for directory in (Path(), *sorted(directories | mask_directories)):
        target = (output_directory / directory).resolve()
        is_inside_input = directory == Path() and not input_directories.isdisjoint(target.parents)
        if target in input_directories or target.is_relative_to(source_root) or is_inside_input:
            raise SitesynthError(
                f"{output_directory / directory}: a link makes it a part of the input; choose a separate directory"
            )
