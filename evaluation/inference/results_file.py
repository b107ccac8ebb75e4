"""The results file of `predict`: JSON Lines with a record for each frame, or a COCO list that is built from those.

Each record names the run that wrote it, so the file alone determines whether and where a run resumes. Records are only
appended: apart from a torn last line, nothing is ever rewritten.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from ...common.categories import get_exported_name, normalize_category
from ...common.datasets.records import Detection
from ...common.datasets.result_entries import MAX_LINE_BYTES, is_json_lines_file
from ...common.errors import OutputConflictError, SitesynthError, prefix_errors
from ...common.files import open_atomic
from ...common.run_directory import lock_output_file

FrameRecord: TypeAlias = dict[str, Any]
"""The fields of a frame, its "detections" as from `serialize_detection`, and its "run"."""

PARTIAL_SUFFIX = ".partial.jsonl"
BOX_DECIMALS = 2
SCORE_DECIMALS = 4
YAW_DECIMALS = 2

_RECORD_PREFIX = b'{"image_id":'
_RECOGNITION_BYTES = 64 * 1024
_RESULTS_PATTERN = re.compile(rb'\s*\[?\s*\{\s*"image_id".*"image_size"', re.DOTALL)
_EMPTY_RESULTS_PATTERN = re.compile(rb"\s*(\[\s*\]\s*)?")


def serialize_detection(detection: Detection, category_id: int, *, is_rounded: bool) -> dict[str, Any]:
    """Return the keys of a COCO results entry that do not depend on the frame."""

    def convert_number(value: float, decimals: int) -> float:
        return round(float(value), decimals) if is_rounded else float(value)

    entry: dict[str, Any] = {
        "category": get_exported_name(detection.category),
        "category_id": category_id,
        "bbox": [convert_number(value, BOX_DECIMALS) for value in detection.box],
        "score": convert_number(detection.score, SCORE_DECIMALS),
    }
    if detection.yaw is not None:
        entry["yaw_view"] = convert_number(detection.yaw, YAW_DECIMALS)
    if detection.mask:
        counts = detection.mask["counts"]
        size = [int(length) for length in detection.mask["size"]]
        entry["segmentation"] = {"size": size, "counts": counts.decode() if isinstance(counts, bytes) else counts}
    return entry


class ResultsFile:
    """The stored frames of a run, to which more can be appended; see `open_results_file`.

    Attributes:
        is_finished: Whether the file is a COCO list. That is complete, but omits frames without detections.
        last_record: The last record that was stored when the file was opened.
        detection_count: The stored and the appended detections. For a live stream, only the latter.
        corrupt_image_ids: The stored frames that were decoded with errors.
    """

    def __init__(self, path: Path, run: Mapping[str, Any], resources: ExitStack, *, is_finished: bool = False) -> None:
        self.path = path
        self.is_finished = is_finished
        self.last_record: FrameRecord | None = None
        self.detection_count = 0
        self.corrupt_image_ids: set[int] = set()
        self._run = run
        self._resources = resources
        self._offsets: dict[int, int] = {}
        self._valid_size = 0
        self._file: BinaryIO | None = None

    def __contains__(self, image_id: int) -> bool:
        return image_id in self._offsets

    def index_records(self, *, tail_only: bool = False) -> None:
        """Read the stored records. Raise SitesynthError if one is invalid or belongs to another run.

        Args:
            tail_only: Set only `last_record`, in a time that does not depend on the size of the file.
        """
        start_offset = self._find_tail_offset() if tail_only else 0
        self._valid_size = start_offset
        last_record = None
        for offset, end_offset, record in self._iter_records(start_offset):
            if not self.is_finished or last_record is None:
                self._check_run(record.get("run"))
            last_record, self._valid_size = record, end_offset
            if not tail_only:
                self._offsets.setdefault(record["image_id"], offset)
                self.detection_count += len(record["detections"])
                if record.get("corrupt"):
                    self.corrupt_image_ids.add(record["image_id"])
        if last_record is None and (start_offset or self.is_finished):
            self._check_run(None)
        self.last_record = last_record

    def read_detections(self, image_id: int) -> list[Detection]:
        """Return the stored detections of a frame, or none if it is not stored."""
        if image_id not in self:
            return []
        records = (record for _, _, record in self._iter_records(self._offsets[image_id]))
        with prefix_errors(f"{self.path}: a detection of image {image_id} is invalid", KeyError, TypeError):
            return [
                Detection(
                    image_id,
                    normalize_category(entry["category"]),
                    tuple(entry["bbox"]),
                    entry["score"],
                    entry.get("segmentation"),
                    entry.get("yaw_view"),
                )
                for record in takewhile(lambda record: record["image_id"] == image_id, records)
                for entry in record["detections"]
            ]

    def append(self, record: FrameRecord) -> None:
        """Write one line, and pass it to the operating system, so that it survives a kill."""
        with prefix_errors(f"{self.path}: cannot be written", OSError):
            self._file = self._file or self._resources.enter_context(self._open_for_appending())
            self._file.write(_encode_json(record | {"run": self._run}) + b"\n")
            self._file.flush()
        self.detection_count += len(record["detections"])

    def write_coco_list(self, path: Path) -> None:
        """Write an entry for each detection, one on each line. Only the first names the run."""
        run_field = {"run": self._run}
        has_records = self._file or self.last_record
        with open_atomic(path) as file:
            file.write(b"[")
            for _, _, record in self._iter_records(0) if has_records else ():
                frame_fields = {key: value for key, value in record.items() if key not in ("detections", "run")}
                for detection in record["detections"]:
                    file.write(b"\n" if run_field else b",\n")
                    file.write(_encode_json(frame_fields | detection | run_field))
                    run_field = {}
            file.write(b"\n]\n")

    @contextmanager
    def _open_for_appending(self) -> Iterator[BinaryIO]:
        with prefix_errors(f"{self.path}: cannot be written", OSError):
            file = self.path.open("a+b")
        try:
            file.truncate(self._valid_size)
            file.seek(max(self._valid_size - 1, 0))
            if file.read(1) not in (b"", b"\n"):  # an editor may remove the last newline
                file.write(b"\n")
            yield file
            os.fsync(file.fileno())
        finally:
            with suppress(OSError):  # `append` has reported that the disk is full
                file.close()

    def _find_tail_offset(self) -> int:
        """Return the start of a line that is at most MAX_LINE_BYTES before the end of the file."""
        with self.path.open("rb") as file:
            if file.seek(max(self.path.stat().st_size - MAX_LINE_BYTES, 0)):
                file.readline()
            return file.tell()

    def _iter_records(self, offset: int) -> Iterator[tuple[int, int, FrameRecord]]:
        """Yield the start offset, the end offset and the record of each line. A COCO entry is a record of its own."""
        with self.path.open("rb") as file:
            file.seek(offset)
            while line := file.readline(MAX_LINE_BYTES):
                end_offset = offset + len(line)
                if record := self._parse_line(line, offset):
                    yield offset, end_offset, record
                offset = end_offset

    def _parse_line(self, line: bytes, offset: int) -> FrameRecord | None:
        text = line.strip(b"[], \t\r\n") if self.is_finished else line.strip()
        if not text:
            return None
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            if not self.is_finished and _is_torn_line(line, is_first=offset == 0):
                return None
            content = None
        if isinstance(content, dict) and isinstance(content.get("image_id"), int | str):
            record = content | {"detections": [content]} if self.is_finished else content
            if isinstance(record.get("detections"), list):
                return record
        raise SitesynthError(f"the line at byte {offset} was edited, or was not written by this command")

    def _check_run(self, saved_run: Any) -> None:
        if not isinstance(saved_run, dict):
            raise SitesynthError("it does not name the model and the input that it is from")
        differences = [
            f"the {key} is different"
            if isinstance(value, str)
            else f"{key} is {value}, but the saved run used {saved_run.get(key)}"
            for key, value in self._run.items()
            if saved_run.get(key) != value
        ]
        if differences:
            raise SitesynthError(", and ".join(differences))


@contextmanager
def open_results_file(
    path: Path, run: Mapping[str, Any], *, overwrite: bool = False, is_live: bool = False
) -> Iterator[ResultsFile]:
    """Lock `path`, and start or resume a run in it.

    Unless `path` is a JSON Lines file, the records go to a file beside it, which is converted when the block succeeds.

    Args:
        path: The output.
        run: The digests and settings that must be unchanged for the run to resume.
        overwrite: Replace the results of another run. Other files are never replaced.
        is_live: Do not index the stored records, since the file grows without limit.

    Raises:
        SitesynthError: If `path` has any other content.
    """
    with lock_output_file(path), ExitStack() as resources:

        def resume_file(file_path: Path, *, is_finished: bool = False) -> ResultsFile | None:
            if not _has_results(file_path):
                return None
            results = ResultsFile(file_path, run, resources, is_finished=is_finished)
            try:
                results.index_records(tail_only=is_live)
            except SitesynthError as error:
                if overwrite:
                    return None
                raise OutputConflictError(
                    f"{file_path}: the file has other results: {error}. Choose another --out, or add --overwrite"
                ) from error
            return results

        if is_json_lines_file(path):
            yield resume_file(path) or ResultsFile(path, run, resources)
        elif finished_results := resume_file(path, is_finished=True):
            yield finished_results
        else:
            partial_path = path.with_name(path.name + PARTIAL_SUFFIX)
            results = resume_file(partial_path) or ResultsFile(partial_path, run, resources)
            yield results
            resources.close()
            results.write_coco_list(path)
            partial_path.unlink(missing_ok=True)


def _has_results(path: Path) -> bool:
    """Check whether `path` has any results. Raise SitesynthError if it exists, but `predict` did not write it."""
    if not path.exists():
        return False
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(_RECOGNITION_BYTES)
        if _RESULTS_PATTERN.match(head):
            return True
        is_torn = is_json_lines_file(path) and b"}" not in head and _is_torn_line(head, is_first=True)
        if len(head) < _RECOGNITION_BYTES and (is_torn or _EMPTY_RESULTS_PATTERN.fullmatch(head)):
            return False
    raise OutputConflictError(f"{path}: the file exists and is not an output of this command; choose another --out")


def _is_torn_line(line: bytes, *, is_first: bool) -> bool:
    """Check for the start of a record at the end of a file. A power failure may also leave zero bytes."""
    if line.endswith(b"\n") or len(line) >= MAX_LINE_BYTES:
        return False
    prefix = _RECORD_PREFIX if is_first else b"{"
    return prefix.startswith(line.rstrip(b"\0")[: len(prefix)])


def _encode_json(content: Any) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()
