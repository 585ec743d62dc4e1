"""Knowing a command's own output again, for as long as nobody has changed it."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import xxhash
from platformdirs import user_state_path

_BLOCK_BYTES = 2**20


def keep_receipt(path: Path, command: str) -> None:
    """The output is whole even if no receipt can be kept. Replacing it will then need ``--force``."""
    with suppress(OSError):
        receipt = _receipt_of(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_bytes(_digest(path, command))


def is_as_written(path: Path, command: str) -> bool:
    try:
        return _receipt_of(path).read_bytes() == _digest(path, command)
    except OSError:
        return False


def _receipt_of(path: Path) -> Path:
    name = xxhash.xxh3_128_hexdigest(os.fsencode(path.resolve()))
    return user_state_path("openprompt_lleinc", appauthor=False) / "outputs" / name


def _digest(path: Path, command: str) -> bytes:
    digest = xxhash.xxh3_128(command.encode())
    with path.open("rb") as file:
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            digest.update(block)
    return digest.digest()
