"""Keep text from running as a formula when a spreadsheet opens a CSV file."""

import re

# Text that already begins with ' gets one more, so that taking one off always undoes it.
_STARTS_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_HARMLESS = re.compile(r"[+-](?:\d+(?:\.\d+)?)?")


def _is_risky(text: str) -> bool:
    return bool(_STARTS_FORMULA.match(text)) and not _HARMLESS.fullmatch(text)


def guard(text: str) -> str:
    """Put ' before text that would start a formula."""
    return "'" + text if _is_risky(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and _is_risky(text[1:]) else text
