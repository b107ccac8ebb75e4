"""Concurrent processing of frames, for work that mostly waits for the disk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

ProgressWrapper: TypeAlias = Callable[..., Iterable[Any]]
"""Called like tqdm, as `progress(iterable, total=item_count)`."""

_BATCH_SIZE = 256
"""The number of items that are submitted at a time, which bounds the memory."""


def map_in_threads(
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT], progress: ProgressWrapper | None = None
) -> list[ResultT]:
    """Return the result of `function` for each of `items`, in order."""
    results = _iter_results(function, items)
    return list(progress(results, total=len(items)) if progress else results)


def _iter_results(function: Callable[[ItemT], ResultT], items: Sequence[ItemT]) -> Iterator[ResultT]:
    with ThreadPoolExecutor() as executor:
        for start in range(0, len(items), _BATCH_SIZE):
            yield from executor.map(function, items[start : start + _BATCH_SIZE])
