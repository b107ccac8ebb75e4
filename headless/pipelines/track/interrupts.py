"""Ctrl-C as the normal end of an iterator."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Generic, Self, TypeVar

T = TypeVar("T")


class InterruptibleIterator(Generic[T]):
    """A context manager whose iteration ends at SIGINT or SIGTERM, so that its consumers can flush their buffers.

    KeyboardInterrupt would otherwise be raised anywhere in the consumers, and destroy their generators. Here it is
    raised only while waiting for an item, or at the second signal.
    """

    def __init__(self, items: Iterator[T]) -> None:
        self._items = items
        self._is_waiting = False
        self._is_interrupted = False
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(signal_number) is signal.default_int_handler:
                    signal.signal(signal_number, self._handle_signal)
                    self._stack.callback(signal.signal, signal_number, signal.default_int_handler)
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stack.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            self._is_waiting = True
            if self._is_interrupted:
                raise StopIteration
            return next(self._items)
        except KeyboardInterrupt:
            raise StopIteration from None
        finally:
            self._is_waiting = False

    def _handle_signal(self, signal_number: int, stack_frame: object) -> None:
        was_interrupted, self._is_interrupted = self._is_interrupted, True
        if self._is_waiting or was_interrupted:
            raise KeyboardInterrupt
