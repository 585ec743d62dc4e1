"""Going through many texts a few at a time, with a progress bar."""

from collections.abc import Iterator
from dataclasses import dataclass

from tqdm.auto import tqdm

_SIZE = 256  # These are enough texts to sort by length, and few enough for a lively progress bar.


@dataclass
class Chunk:
    """The positions of some texts, and how many were ``shortened`` for a prompt or ``cut`` before they got to one."""

    positions: range
    shortened: int = 0
    cut: int = 0


def in_chunks(count: int, progress: bool) -> Iterator[Chunk]:
    with tqdm(total=count, desc="encoding", unit="text", delay=1, disable=not progress) as bar:
        for start in range(0, count, _SIZE):
            chunk = Chunk(range(start, min(start + _SIZE, count)))
            yield chunk
            bar.update(len(chunk.positions))
