"""Knowing a command's own output again, for as long as nobody has changed it."""

import os
from contextlib import suppress
from pathlib import Path

import xxhash
from platformdirs import user_state_path

from ..files import file_digest


def keep_receipt(path: Path, draft: Path, command: str) -> None:
    """Call it before the draft replaces ``path``. Earlier receipts stay, so a kill leaves either file known.

    The output is whole even if no receipt can be kept. Replacing it will then need ``--force``.
    """
    with suppress(OSError):
        receipts = _receipts_of(path)
        receipts.parent.mkdir(parents=True, exist_ok=True)
        with receipts.open("ab") as file:
            file.write(_receipt(draft, command))


def is_as_written(path: Path, command: str) -> bool:
    try:
        receipts = _receipts_of(path).read_bytes()
        return _receipt(path, command) in receipts
    except OSError:
        return False


def _receipts_of(path: Path) -> Path:
    name = xxhash.xxh3_128_hexdigest(os.fsencode(path.resolve()))
    return user_state_path("openprompt_lleinc", appauthor=False) / "outputs" / name


def _receipt(path: Path, command: str) -> bytes:
    with path.open("rb") as file:
        return f"{command} {file_digest(file, xxhash.xxh3_128)}\n".encode()
