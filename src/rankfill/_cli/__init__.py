"""The command line: a thin layer over the readers, the estimators and the report."""

import signal
from types import FrameType

from rankfill._cli.app import app


def main() -> None:
    """Run `rankfill` with the arguments of this process."""
    signal.signal(signal.SIGTERM, _unwind)
    # On Windows, the * of a pattern of columns would be expanded to the names of files.
    app(prog_name="rankfill", windows_expand_args=False)


def _unwind(number: int, _: FrameType | None) -> None:
    """Leave as an exception does, so that half-written files are removed."""
    raise SystemExit(128 + number)
