"""The one kind of progress bar, on standard error."""

from tqdm import tqdm


def progress_bar(description: str, total: int, shown: bool) -> tqdm:
    """Return a bar to use in a ``with`` block. It is plain text, so notebooks need no widgets."""
    return tqdm(desc=description, total=total, disable=not shown, leave=False, unit="")
