"""Machine-readable status lines on stderr, from which the Blender panel reads a command's progress and result.

Imports only the standard library.
"""

import json
import os
import sys
from typing import Any

STATUS_VARIABLE = "SITESYNTH_REPORT_STATUS"
"""The environment variable that enables the status lines."""
_STATUS_PREFIX = "sitesynth: status: "


def is_status_enabled() -> bool:
    return bool(os.environ.get(STATUS_VARIABLE))


def report_status(**fields: Any) -> None:
    """Write JSON-serializable `fields`, each of which replaces its earlier value."""
    if is_status_enabled():
        sys.stderr.write(f"\n{_STATUS_PREFIX}{json.dumps(fields)}\n")
        sys.stderr.flush()


def report_stage(label: str, start_fraction: float, end_fraction: float, budget_seconds: float) -> None:
    """Report the start of a time-limited stage, which covers the given fractions of the whole command."""
    stage = {"label": label, "fractions": (start_fraction, end_fraction), "budget_seconds": budget_seconds}
    report_status(stage=stage, count=0, total=None)


def parse_status_line(line: str) -> dict[str, Any] | None:
    """Return the fields of a status line, or None for any other line."""
    return json.loads(line.removeprefix(_STATUS_PREFIX)) if line.startswith(_STATUS_PREFIX) else None
