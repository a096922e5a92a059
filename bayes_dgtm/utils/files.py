"""Writing a file so that a failure loses nothing."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from bayes_dgtm.errors import DataError


def replace_file(path: str | os.PathLike, content: bytes | memoryview) -> None:
    """Write a file, leaving any that is there as it was unless the new one is complete."""
    # Through a symbolic link, the file that it names is the one to replace.
    target = Path(path).expanduser().resolve()
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
