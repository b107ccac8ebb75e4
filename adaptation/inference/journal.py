"""The append-only record of the files of an adapted copy, from which an interrupted copy is resumed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

JOURNAL_FILENAME = ".adapted.jsonl"


class JournalEntry(BaseModel):
    """A file that was written completely. The aliases are the keys in the journal."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    file_name: str = Field(validation_alias="name", serialization_alias="name")
    """Relative to the dataset."""
    source_digest: int = Field(validation_alias="source", serialization_alias="source")
    """The CRC-32 of the input file."""
    instance_count: int | None = Field(default=None, validation_alias="objects", serialization_alias="objects")
    """The number of translated instances of a frame. None for other files, which are copied unchanged."""
    restored_ids: tuple[int | str, ...] = Field(default=(), validation_alias="lost", serialization_alias="lost")
    """The annotation ids of the instances that failed the preservation check."""
    annotation_digest: int | None = None
    """The CRC-32 of a frame's annotations. Release 0.5.0 did not store it."""


class Journal:
    """The latest entry of each file, by file name."""

    def __init__(self, entries: dict[str, JournalEntry], file: TextIO) -> None:
        self.entries = entries
        self._file = file

    def append(self, entry: JournalEntry) -> None:
        self.entries[entry.file_name] = entry
        # The leading newline terminates a line that a killed process left incomplete.
        self._file.write(f"\n{entry.model_dump_json(exclude_none=True)}\n")
        self._file.flush()


@contextmanager
def open_journal(directory: Path) -> Iterator[Journal]:
    """Read the journal of `directory`, skipping incomplete lines, and open it for appending."""
    path = directory / JOURNAL_FILENAME
    with path.open("a", encoding="utf-8") as file:
        entries = {}
        for line in path.read_bytes().splitlines():
            with suppress(ValidationError):
                entry = JournalEntry.model_validate_json(line)
                entries[entry.file_name] = entry
        yield Journal(entries, file)
