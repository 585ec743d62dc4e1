"""Cutting a long text into windows that a model can read, and into passages as long as the examples."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from transformers import PreTrainedTokenizerBase

from ..backbone.models import TOKENIZING
from .templates import clipped

Span = tuple[int, int]
_SPARE_TOKENS = 8  # A window leaves these for the mask, the special tokens and a sentence encoder's own prompt.
_SENTENCE = re.compile(r"\S.*?(?:[.!?][\"')”’]*(?=\s)|[。！？]|$)", re.MULTILINE)
_BEFORE_CAPITAL = re.compile(r"[a-z0-9](?= [A-Z])")


def _sentences(text: str) -> Iterator[Span]:
    return (match.span() for match in _SENTENCE.finditer(text))


def _word_start(text: str, place: int, least: int) -> int:
    """The start of the word at this place; or the place itself, if that word starts before ``least``."""
    return text.rfind(" ", least, place) + 1 or place


def _packed(spans: Iterable[tuple[Span, int]], most: int) -> Iterator[Span]:
    """Neighbours are joined while their sizes add up to no more than ``most``."""
    current = None
    total = 0
    for (start, end), size in spans:
        if current and total + size > most:
            yield current
            current = None
            total = 0
        current = (current[0] if current else start, end)
        total += size
    if current:
        yield current


def windows(text: str, tokens_in: Callable[[str], int], most: int) -> Iterator[Span]:
    """Spans of up to ``most`` tokens that cover the text. They end where a sentence does, if they can."""

    def pieces(start: int, end: int) -> Iterator[tuple[Span, int]]:
        size = tokens_in(text[start:end])
        if size <= most or end - start < 2:
            yield (start, end), size
        else:
            middle = _word_start(text, (start + end) // 2, (3 * start + end) // 4)
            yield from chain(pieces(start, middle), pieces(middle, end))

    return _packed((piece for span in _sentences(text) for piece in pieces(*span)), most)


class Windows:
    """Up to ``most`` windows of a text. Each fits into ``length`` tokens beside any of the prompts' ``frames``."""

    def __init__(
        self, tokenizers: Sequence[PreTrainedTokenizerBase], frames: Sequence[str], length: int, most: int
    ) -> None:
        self._tokenizers = tokenizers
        self._length = length
        self.most = most
        self._room = max(length - max(map(self._tokens_in, frames), default=0) - _SPARE_TOKENS, length // 4)

    def _tokens_in(self, text: str) -> int:
        with TOKENIZING:
            rows = [
                tokenizer.encode(f" {text}", add_special_tokens=False, verbose=False) for tokenizer in self._tokenizers
            ]
        return max(map(len, rows))

    def is_long(self, text: str) -> bool:
        """Whether a text is read in windows."""
        if self.most == 1 or len(text.encode()) < self._room:
            return False
        return self._tokens_in(clipped(text, self._length)) > self._room

    def of(self, text: str) -> tuple[list[Span], bool]:
        """A text's first windows, and whether they leave some of it out."""
        start = clipped(text, self._length * self.most)
        spans = windows(start, self._tokens_in, self._room)
        return list(islice(spans, self.most)), any(spans) or start != text

    def passages(self, text: str, size: int) -> tuple[list[Span], bool]:
        """The passages of about ``size`` characters in a text's windows, and whether those leave some of it out."""
        spans, is_cut = self.of(text)
        return passages(text[: spans[-1][1]], size), is_cut


def passages(text: str, size: int) -> list[Span]:
    """Spans of about ``size`` characters. Those within a long sentence overlap by half."""
    found = []
    for start, end in _packed(((span, span[1] - span[0]) for span in _sentences(text)), size):
        while end - start > 1.5 * size:
            found.append((start, _word_start(text, start + size, start + size // 2)))
            start = _word_start(text, start + size // 2, start + size // 4)
        found.append((start, end))
    return [(start, end) for start, end in found if text[start:end].strip()]


def statements(text: str, size: int) -> list[Span]:
    """The sentences within three times ``size`` characters, and their starts that may have lost a full stop."""
    found = []
    for start, end in _sentences(text):
        stops = [capital.end() for capital in islice(_BEFORE_CAPITAL.finditer(text, start, end), 2)]
        found += [(start, stop) for stop in [*stops, end] if size / 3 < stop - start < 3 * size]
    return found


def whole_ends(text: str, spans: Sequence[Span], statement_spans: Sequence[Span]) -> list[int]:
    """How many of each span's two ends are those of a sentence or of a statement."""
    starts, ends = map(set, zip(*_sentences(text), *statement_spans))
    return [(start in starts) + (end in ends) for start, end in spans]


def pieces_of(text: str, spans: Iterable[Span]) -> list[str]:
    return [text[start:end].strip() for start, end in spans]


def excerpt(text: str, spans: Iterable[Span]) -> str:
    """What some spans cover, in order and once each, with a line break for each gap."""
    parts: list[str] = []
    reached = 0
    for start, end in sorted(spans):
        if parts and start > reached:
            parts.append("\n")
        parts.append(text[max(start, reached) : end])
        reached = max(reached, end)
    return "".join(parts).strip()
