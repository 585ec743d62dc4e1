"""Which unlabelled texts to label next."""

import random
from numbers import Integral

from ..core.selection import most_informative
from ..messages import note
from ..tables.values import Text, text_key
from .corpus import Corpus, Row, distinct
from .fitted import Fitted
from .reader import Reader

_MOST_CANDIDATES = 5000  # every pair is compared


def suggest(
    fitted: Fitted, corpus: Corpus, reader: Reader, texts: list[Text], count: int, progress: bool
) -> list[Text]:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"count must be a positive whole number, not {count!r}.")
    labelled = {text_key(row.text) for row in fitted.rows}
    rows = distinct([Row(text, None) for text in texts if text_key(text) not in labelled])
    if not rows:
        raise ValueError("There is no unlabelled text to choose from. Pass some that is not among the examples.")
    if len(rows) > _MOST_CANDIDATES:
        note(f"Choosing among a random {_MOST_CANDIDATES:,} of the {len(rows):,} unlabelled texts.")
        rows = random.Random(0).sample(rows, _MOST_CANDIDATES)
    features = fitted.features(reader, corpus.with_rows(rows, lambda new: reader.states(new, progress)).states)
    return [rows[index].text for index in most_informative(fitted.logits(features), features.views, count)]
