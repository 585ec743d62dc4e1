"""Writing files so that a crash leaves the old one or the new one, never a part, and telling them apart."""

import errno
import glob
import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

import psutil
import xxhash

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_writable(path: Path) -> None:
    """Renaming over a file ignores its permissions, so a read-only file has to be refused here."""
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(f"{path} is read-only. Choose another name, or make it writable.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of ``path``, or of the file it links to, if the block succeeds."""
    check_writable(path)
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        with naming_lack_of_room(path):
            yield draft
            _flush(draft)
            if path.exists():
                shutil.copymode(path, draft)
            _put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming_lack_of_room(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # safetensors and tokenizers raise errors of their own, with the system's words.
        for code in _NO_ROOM:
            if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                raise OSError(code, f"There is no room to write {path}: {os.strerror(code)}") from error
        raise


def _put_in_place(draft: Path, path: Path) -> None:
    """That fails if a file is open in Excel on Windows, or if a folder has been filled meanwhile."""
    try:
        if draft.is_dir() and path.exists():
            path.rmdir()
        draft.replace(path)
    except OSError as error:
        if not (isinstance(error, PermissionError) or error.errno == errno.ENOTEMPTY):
            raise
        names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
        kept = draft.rename(next(name for name in names if not name.exists()))
        raise type(error)(f"{path} cannot be replaced, and may be in use. The new one is kept as {kept}.") from error


def check_new_folder(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise FileExistsError(f"{path} already exists. Name a new or empty folder, or delete that one.")
    if path.resolve() == Path.cwd():
        raise FileExistsError("The working directory cannot be replaced. Name a new folder within it.")


@contextmanager
def creating_folder(path: Path) -> Iterator[Path]:
    """Yields a temporary folder, which becomes the new or empty folder ``path`` if the block succeeds."""
    path = path.resolve()
    _remove_abandoned_drafts(path)
    draft = _draft_of(path)
    try:
        with naming_lack_of_room(path):
            draft.mkdir(parents=True)
            yield draft
            for file in filter(Path.is_file, draft.rglob("*")):
                _flush(file)
            _put_in_place(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _remove_abandoned_drafts(path: Path) -> None:
    """A killed process leaves its draft behind. In a container, the next one may get the very same number."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        writer = re.fullmatch(rf"\.{re.escape(path.name)}\.(\d+)-\d+\.partial", draft.name)
        if writer and (draft == _draft_of(path) or not psutil.pid_exists(int(writer[1]))):
            shutil.rmtree(draft, ignore_errors=True)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}-{threading.get_native_id()}.partial")


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=1) + "\n")


def file_digest(file: BinaryIO, algorithm: type[xxhash.xxh3_64 | xxhash.xxh3_128] = xxhash.xxh3_64) -> str:
    """The file is read in parts, so that a large one fills no memory."""
    digest = algorithm()
    for part in iter(lambda: file.read(2**20), b""):
        digest.update(part)
    return digest.hexdigest()
