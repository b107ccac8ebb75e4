"""Size-limited reading of text input files. Errors omit the path, which the caller adds with `prefix_errors`."""

from pathlib import Path

from ....common.errors import SitesynthError

_BYTES_PER_MB = 10**6


def read_text(path: Path, max_size_mb: int) -> str:
    """Read a UTF-8 file, converting Unicode minus signs and no-break spaces to ASCII.

    Invalid bytes are replaced, not rejected: they occur in comments and names, and only keys and numbers are parsed.
    """
    size_bytes = path.stat().st_size
    if size_bytes > max_size_mb * _BYTES_PER_MB:
        raise SitesynthError(f"the file size exceeds the limit of {max_size_mb} MB, got {size_bytes} bytes")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise SitesynthError("not UTF-8 text; if it is a text file, save it as UTF-8")
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def check_is_file(path: Path) -> None:
    if not path.is_file():
        raise SitesynthError("not a file" if path.exists() else "no such file")
