"""Merging of the shards of one run, or of different runs of `generate`, into one dataset."""

from collections.abc import Sequence
from pathlib import Path

from ....common.files import check_paths_disjoint
from ....common.run_directory import (
    get_setting_digests,
)
from .directory import (
    lock_dataset_shard,
)
from .merging.output import MergeOutput, compute_run_digest
from .merging.runs import merge_runs
from .merging.shards import merge_shards
from .reader import DatasetReader
from .thread_pool import ProgressWrapper


def merge_datasets(
    dataset_directories: Sequence[Path], output_directory: Path, progress: ProgressWrapper | None = None
) -> int:
    """Copy datasets, with the edits of their indexes, to `output_directory`, and return its number of frames.

    Raises:
        SitesynthError: If the datasets cannot be merged, or if frames are missing. Shards of one run are merged as far
            as possible first, so that `generate` or `augment` can render the rest in the output.
    """
    shards_by_run: dict[str, list[DatasetReader]] = {}
    for directory in dataset_directories:
        check_paths_disjoint(output_directory, directory)
        dataset = DatasetReader(directory)
        run_key = compute_run_digest(dataset, sorted(get_setting_digests(dataset.manifest).items()))
        shards_by_run.setdefault(run_key, []).append(dataset)
    runs = list(shards_by_run.values())
    with lock_dataset_shard(output_directory, "merge") as temporary_directory:
        output = MergeOutput(output_directory, temporary_directory, progress)
        return merge_shards(runs[0], output) if len(runs) == 1 else merge_runs(runs, output)
