"""Replace a file all at once, so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FAILED = "it cannot be written: "


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    temporary = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        # An error that names another file is not about this one.
        if error.filename not in (None, str(temporary), temporary) or isinstance(
            error, BrokenPipeError
        ):
            raise
        reason = str(error.strerror or error).removeprefix(_FAILED)
        raise OSError(error.errno, _FAILED + reason, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
