"""Knowing a command's own output again, for as long as nobody has changed it."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import xxhash
from platformdirs import user_state_path

_BLOCK_BYTES = 2**20


def keep_receipt(path: Path, draft: Path, command: str) -> None:
    """Call it before the draft replaces ``path``. Earlier receipts stay, so a kill leaves either file known.

    The output is whole even if no receipt can be kept. Replacing it will then need ``--force``.
    """
    with suppress(OSError):
        receipts = _receipts_of(path)
        receipts.parent.mkdir(parents=True, exist_ok=True)
        with receipts.open("ab") as file:
            file.write(_digest(draft, command))


def is_as_written(path: Path, command: str) -> bool:
    try:
        return _digest(path, command) in _receipts_of(path).read_bytes()
    except OSError:
        return False


def _receipts_of(path: Path) -> Path:
    name = xxhash.xxh3_128_hexdigest(os.fsencode(path.resolve()))
    return user_state_path("openprompt_lleinc", appauthor=False) / "outputs" / name


def _digest(path: Path, command: str) -> bytes:
    digest = xxhash.xxh3_128(command.encode())
    with path.open("rb") as file:
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            digest.update(block)
    return digest.digest()
