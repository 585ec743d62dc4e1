"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from ..files import check_writable
from .columns import USUAL_NAMES
from .reading import TableFile, format_of
from .values import is_missing, label_key


def check_output(
    path: Path | None, source: Path | None, label_columns: Sequence[str], own_columns: Sequence[str], force: bool
) -> None:
    """``own_columns`` are those that the command adds. A table that has them is an earlier output, and may go."""
    if path is None:
        return
    if format_of(path) in ("txt", "json") or path.is_dir():
        raise ValueError(f"--out {path} must be a .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    if source and path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"--out {path} is the input. Choose another name, so that nothing is lost.")
    check_writable(path)
    if force or not path.is_file():
        return
    labels, own = (
        {label_key(name) for name in names} for names in (label_columns or USUAL_NAMES["label"], own_columns)
    )
    if _holds_labels(path, labels, own):
        raise ValueError(f"--out {path} holds labelled rows, which would be lost. Choose another name, or add --force.")


def _holds_labels(path: Path, labels: set[str], own: set[str]) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Notes on a file that is about to be replaced would only confuse.
            for table in TableFile(path).chunks():
                names = [label_key(name) for name in table.columns]
                if own and own <= set(names):
                    return False
                if not all(map(is_missing, table.loc[:, [name in labels for name in names]].to_numpy().flat)):
                    return True
    except ValueError:
        # A table in another encoding, or with one broken row, is still someone's work. Its header tells.
        with path.open("rb") as file:
            start = file.read(2**16)
        head = " ".join(label_key(start.decode(name, "ignore")) for name in ("utf-8", "utf-16", "cp1252", "gb18030"))
        return any(name in head for name in labels) and not (own and all(name in head for name in own))
    return False
