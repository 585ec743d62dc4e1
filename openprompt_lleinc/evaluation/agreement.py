"""How far two sides agree on some texts: Cohen's kappa, Krippendorff's alpha and macro-F1, with intervals.

Kappa and alpha are 1 less the observed disagreement over that of chance. Here a disagreement is a squared distance,
between indicators of the classes or between places on a scale, so one formula serves every kind of target.

An interval comes from a Bayesian bootstrap over the texts. A small sample may show no mistake, or no hit, by luck. So
the lower end counts a further text on which the sides disagree, and the upper end one on which they agree.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

Array = NDArray[np.float64]
Vote = tuple[Hashable, ...]
"""The classes that one side gives a text. Only tags can be several, or none."""
Places = Mapping[Hashable, float] | None
"""Where each level is on the scale, if there is one."""
WITHHELD: Vote = (None,)
_DRAWS = 100
_BATCHES = 40
_FURTHER_TEXT = 0.5  # This is its mean weight, as in Jeffreys's interval for a share.


class Figure(NamedTuple):
    """A ``value`` with its 95% interval, and the number of ``rows`` behind it. What they cannot show is NaN."""

    value: float
    low: float
    high: float
    rows: int


class Pair(NamedTuple):
    first: Vote
    second: Vote
    weight: float = 1.0


class CoderAgreement(NamedTuple):
    """Figures for the texts that several people coded. Each of those people is held out in turn.

    Attributes:
        alpha: Krippendorff's, among the people alone.
        classifier_accuracy, classifier_kappa: How far the classifier agrees with the one who is held out.
        coder_accuracy, coder_kappa: How far another coder of the same text does.
    """

    alpha: Figure
    classifier_accuracy: Figure
    coder_accuracy: Figure
    classifier_kappa: Figure
    coder_kappa: Figure


class Comparison:
    """Two sides' votes, in pairs that are grouped by their text. A text has this ``worth`` to an interval."""

    def __init__(self, by_text: Sequence[Sequence[Pair]], worth: float = 1.0) -> None:
        times = Counter(tuple(sorted(pairs, key=repr)) for pairs in by_text if pairs)
        patterns = sorted(times, key=repr)  # Texts with the same votes are drawn together, in a fixed order.
        pairs = [pair for pattern in patterns for pair in pattern]
        owners = [owner for owner, pattern in enumerate(patterns) for _ in pattern]
        self._names = sorted({name for pair in pairs for name in (*pair.first, *pair.second)}, key=repr)
        self._first = indicators([pair.first for pair in pairs], self._names)
        self._second = indicators([pair.second for pair in pairs], self._names)
        self._by_pattern = sparse.csr_array(
            ([pair.weight for pair in pairs], (owners, range(len(pairs)))), shape=(len(patterns), len(pairs))
        )
        self._times = np.array([times[pattern] for pattern in patterns], dtype=float)
        self._worth = worth
        self.rows = round(self._times @ self._by_pattern.sum(axis=1))

    def accuracy(self) -> Figure:
        is_equal = _squared_lengths(self._first - self._second) == 0
        columns = np.column_stack([is_equal, np.ones(len(is_equal))])
        return self._figure(columns, lambda sums: sums[:, 0] / sums[:, 1], np.array([[0, 1]]), np.array([[1, 1]]))

    def kappa(self, places: Places = None) -> Figure:
        """On a scale, it has quadratic weights. With tags, the disagreements are summed over them."""
        count = max(1, len(self._names))
        points = sparse.csr_array(sparse.identity(len(self._names)))
        if places is not None:
            points = sparse.csr_array(np.array([places[name] for name in self._names], dtype=float)[:, None])
        first = self._first @ points
        second = self._second @ points
        lengths = _squared_lengths(first) + _squared_lengths(second)
        plain = np.column_stack([np.ones(len(lengths)), _squared_lengths(first - second), lengths])

        def statistic(sums: Array) -> Array:
            means = sums / sums[:, :1]
            first_means, second_means = np.hsplit(means[:, 3:], 2)
            by_chance = means[:, 2] - 2 * (first_means * second_means).sum(axis=1)
            return 1 - means[:, 1] / np.where(by_chance > 1e-12, by_chance, np.nan)

        # The further texts have any class alike.
        centre = points.sum(axis=0) / count
        length = _squared_lengths(points).sum() / count
        distance = 2 * (length - centre @ centre) * count / max(1, count - 1)
        worse, better = (np.array([[1, own, 2 * length, *centre, *centre]]) for own in (distance, 0))
        return self._figure(sparse.hstack([sparse.csr_array(plain), first, second]), statistic, worse, better)

    def macro_f1(self, unseen: int = 0) -> Figure:
        """Every class gets a further text, since a rare one counts as much as any.

        The ``unseen`` classes are in no vote. The value leaves them out, and the interval allows any F1 for them.
        """
        kept = [column for column, name in enumerate(self._names) if (name,) != WITHHELD]
        first, second = self._first[:, kept], self._second[:, kept]

        def statistic(sums: Array) -> Array:
            hits, misses = np.hsplit(sums, 2)
            return (2 * hits / (2 * hits + misses)).sum(axis=1) / max(1, len(kept))

        further = sparse.csr_array(sparse.identity(2 * len(kept)))
        columns = sparse.hstack([first.multiply(second), abs(first - second)])
        seen = self._figure(columns, statistic, further[len(kept) :], further[: len(kept)])
        unknown = unseen / max(1, len(kept) + unseen)
        return seen._replace(low=seen.low - unknown * seen.low, high=seen.high + unknown * (1 - seen.high))

    def _figure(self, columns: Array, statistic: Callable[[Array], Array], worse: Array, better: Array) -> Figure:
        """A ``statistic`` of the sums of (pairs, columns). The last two have the rows of the further texts."""
        if not self.rows:
            return Figure(np.nan, np.nan, np.nan, 0)
        by_pattern = self._by_pattern @ columns
        value = float(statistic(self._times[None] @ by_pattern)[0])
        if not self._worth or np.isnan(value):
            return Figure(value, np.nan, np.nan, self.rows)
        random = np.random.default_rng(0)
        lows = []
        highs = []
        for _ in range(_BATCHES):
            sums = random.gamma(self._worth * self._times, size=(_DRAWS, len(self._times))) @ by_pattern
            weights = random.gamma(_FURTHER_TEXT, size=(_DRAWS, worse.shape[0]))
            lows.append(statistic(sums + weights @ worse))
            highs.append(statistic(sums + weights @ better))
        low, high = float(np.nanquantile(lows, 0.025)), float(np.nanquantile(highs, 0.975))
        return Figure(value, min(low, value), max(high, value), self.rows)


def indicators(votes: Sequence[Sequence[Hashable]], names: Sequence[Hashable]) -> sparse.csr_array:
    """(votes, names), 1 where a vote has a name."""
    columns = {name: column for column, name in enumerate(names)}
    binarizer = MultiLabelBinarizer(classes=range(len(names)), sparse_output=True)
    return sparse.csr_array(binarizer.fit_transform([[columns[name] for name in vote] for vote in votes]), dtype=float)


def _squared_lengths(rows: sparse.csr_array) -> Array:
    return rows.multiply(rows).sum(axis=1)


def against_predictions(
    texts: Sequence[Hashable], votes: Sequence[Vote], predictions: Sequence[Vote], worth: float
) -> Comparison:
    """Each row's vote against its prediction. The rows of one text are not independent, and are drawn together."""
    by_text = defaultdict(list)
    for text, vote, prediction in zip(texts, votes, predictions):
        by_text[text].append(Pair(vote, prediction))
    return Comparison(list(by_text.values()), worth)


def among_coders(by_text: Sequence[Sequence[Vote]], worth: float = 1.0) -> Comparison:
    """Each vote against the others on its text, which count as one together."""
    return Comparison(
        [[Pair(*two, weight=1 / (len(votes) - 1)) for two in permutations(votes, 2)] for votes in by_text], worth
    )


def krippendorff_alpha(by_text: Sequence[Sequence[Vote]], places: Places = None, worth: float = 1.0) -> Figure:
    """Each text has two votes or more. On a scale, the distance is Krippendorff's ordinal one, between mid-ranks."""
    if places is not None:
        sizes = Counter(level for votes in by_text for (level,) in votes)
        levels = sorted(sizes, key=places.__getitem__)
        counts = np.array([sizes[level] for level in levels])
        places = dict(zip(levels, (counts.cumsum() - counts / 2) / counts.sum()))
    *kappas, rows = among_coders(by_text, worth).kappa(places)
    value, low, high = (1 - (1 - kappa) * (rows - 1) / rows for kappa in kappas)
    return Figure(value, low, high, rows)


def coder_agreement(
    texts: Sequence[Hashable],
    coders: Sequence[Hashable],
    votes: Sequence[Vote],
    predictions: Sequence[Vote],
    places: Places,
    worth: float,
) -> CoderAgreement | None:
    """``None`` if no text has two coders. If a coder has a text twice, those are two units that read the same."""
    times = Counter[Hashable]()
    rows_by_unit = defaultdict(list)
    for row, (text, coder) in enumerate(zip(texts, coders)):
        times[text, coder] += 1
        rows_by_unit[text, times[text, coder]].append(row)
    units = [rows for rows in rows_by_unit.values() if len(rows) > 1]
    if not units:
        return None

    def compared(own: list[list[int]]) -> tuple[Comparison, Comparison]:
        with_classifier = Comparison([[Pair(votes[row], predictions[row]) for row in rows] for rows in own], worth)
        return with_classifier, among_coders([[votes[row] for row in rows] for rows in own], worth)

    classifier_accuracy, coder_accuracy = (comparison.accuracy() for comparison in compared(units))
    placed = [rows for rows in units if all(has_place(predictions[row], places) for row in rows)]
    classifier_kappa, coder_kappa = (comparison.kappa(places) for comparison in compared(placed))
    alpha = krippendorff_alpha([[votes[row] for row in rows] for rows in units], places, worth)
    return CoderAgreement(alpha, classifier_accuracy, coder_accuracy, classifier_kappa, coder_kappa)


def has_place(vote: Vote, places: Places) -> bool:
    """A withheld prediction is a class of its own, but it has no place on a scale."""
    return places is None or vote != WITHHELD
