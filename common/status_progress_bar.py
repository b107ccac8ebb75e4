"""A tqdm progress bar that writes status lines instead of text."""

from typing import Any

from tqdm import tqdm

from .status import report_status


class StatusProgressBar(tqdm):
    def display(self, *_: Any, **__: Any) -> None:
        values = self.format_dict
        remaining_seconds = None
        if self.total and (new_count := self.n - values["initial"]) > 0:
            rate = values["rate"] or new_count / max(values["elapsed"], self.mininterval)
            remaining_seconds = (self.total - self.n) / rate
        report_status(count=self.n, total=self.total, unit=self.unit, remaining_seconds=remaining_seconds)
