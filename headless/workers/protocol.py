"""The line protocol between a pool and its workers. Imports only the standard library at import time.

The pool writes one job and then any number of tasks to a worker's stdin, as one line of JSON each. The worker answers
each with one line on stdout, whose prefix distinguishes it from Blender's own output.
"""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO, TypeVar

if TYPE_CHECKING:
    from .messages import Message

REPLY_PREFIX = "sitesynth-reply "
"""Followed by a message: the acknowledgement of the job, or the result of a task."""
FAILURE_PREFIX = "sitesynth-failure "
"""Followed by a JSON string: the reason why one task failed. The worker accepts further tasks."""
ERROR_PREFIX = "sitesynth-error "
"""Followed by a JSON string: the reason why the worker exits."""

MessageT = TypeVar("MessageT", bound="Message")


class PoolConnection:
    """The worker's end of the protocol."""

    def __init__(self, requests: TextIO, replies: TextIO) -> None:
        self._requests = requests
        self._replies = replies

    def read_line(self) -> str:
        """Read the next request. Return an empty string if the pool has closed."""
        return self._requests.readline()

    def iter_tasks(self, task_type: type[MessageT]) -> Iterator[MessageT]:
        """Yield tasks until the pool closes. Each must be answered with `send_reply` or `send_failure`."""
        while line := self.read_line():
            yield task_type.from_json(line)

    def send_reply(self, reply: "Message") -> None:
        self._write_line(REPLY_PREFIX + reply.to_json())

    def send_failure(self, error: Exception) -> None:
        self._write_line(FAILURE_PREFIX + json.dumps(str(error)))

    def send_error(self, error: Exception) -> None:
        self._write_line(ERROR_PREFIX + json.dumps(str(error)))

    def _write_line(self, line: str) -> None:
        # Blender's start-up output may not end with a newline.
        print(f"\n{line}", file=self._replies, flush=True)
