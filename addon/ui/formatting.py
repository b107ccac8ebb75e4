"""Text formatting for reports and panels."""


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return text such as "1 object" or "2 objects"."""
    return f"{count} {noun}" if count == 1 else f"{count} {plural or noun + 's'}"
