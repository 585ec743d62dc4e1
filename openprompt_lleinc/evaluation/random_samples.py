"""The sample that a count rests on, and the checks that it is a random one of the texts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom
from torch import Tensor

from ..featurizers.base import Parts
from ..messages import note
from ..pipeline.provenance import Selections, are_suggested
from ..tables.values import Target
from ..tables.votes import leading_votes, note_ties

_MOST_COLUMNS = 16  # Further classes share these, so that a large file fits in memory.
_LEAST_PATTERN = 5  # Fewer rows may follow each other, or be equal in number, by chance.
_REDRAW = "Draw a sample from all of the rows that are counted, as by lleinc suggest --random."


class Entry(NamedTuple):
    """A row that is counted, and the group that it is counted in."""

    text: Parts
    group: Hashable


class Sample(NamedTuple):
    """Labelled rows among those that are counted.

    Attributes:
        is_of_rest: Whether it was drawn only from the texts that were not examples.
        is_verified: Whether it is known to be a random draw from these very rows.
        unlabelled: The rows that were drawn too, and that nobody labelled.
    """

    entries: list[Entry]
    labels: list[Target]
    is_of_rest: bool
    is_verified: bool = False
    unlabelled: Sequence[Entry] = ()


def grouped_sample(sample: Sequence[Parts], groups: Sequence[Hashable] | None, entries: Sequence[Entry]) -> list[Entry]:
    """The sample's entries, which must be among all the ``entries``. Without its own groups, it takes theirs."""
    if not sample:
        raise ValueError("There is no count without a sample. Label some of the texts, chosen at random.")
    groups_of = defaultdict(set)
    wanted = set(sample)
    for entry in entries:
        if entry.text in wanted:
            groups_of[entry.text].add(entry.group)
    if groups is None:
        for text, text_groups in groups_of.items():
            if len(text_groups) > 1:
                raise ValueError(f"The text {text[0]!r:.60} is in several groups. Give the sample's groups too.")
        groups = [next(iter(groups_of[text]), None) for text in sample]
    sampled = list(map(Entry, sample, groups))
    times = Counter(entry for entry in entries if entry.text in wanted)
    outliers = Counter(entry for entry in sampled if times[entry] != 1) - times
    if outliers:
        raise ValueError(
            f"{outliers.total()} rows of the sample are not among the texts, or not as often or in the same group, "
            f"such as {next(iter(outliers)).text[0]!r:.60}. The sample must be drawn from the texts that are counted."
        )
    return sampled


def with_votes_settled(sample: Sample, entries: Sequence[Entry]) -> Sample:
    """If a text is only one of the ``entries``, then its several rows in the sample are coders' votes on that."""
    times = Counter(entries)
    votes: dict[tuple[Entry, int], list[Target]] = defaultdict(list)
    for number, (entry, label) in enumerate(zip(sample.entries, sample.labels)):
        votes[entry, 0 if times[entry] == 1 else number].append(label)
    leaders = [leading_votes(entry.text, own) for (entry, _), own in votes.items()]
    note_ties(leaders)
    labelled = [entry for entry, _ in votes]
    unlabelled = Counter(sample.unlabelled) & (times - Counter(labelled))
    return sample._replace(entries=labelled, labels=[own[0] for own in leaders], unlabelled=list(unlabelled.elements()))


def _are_drawn(entries: Sequence[Entry], sample: Sample) -> dict[Hashable, NDArray[np.bool_]]:
    """For each group, which of its rows were drawn. A repeated text's rows cannot be told apart, and are left out."""
    times = Counter(entries)
    drawn = {*sample.entries, *sample.unlabelled}
    groups = defaultdict(list)
    for entry in entries:
        if times[entry] == 1:
            groups[entry.group].append(entry in drawn)
    return {group: np.array(is_drawn) for group, is_drawn in groups.items()}


def check_places(entries: Sequence[Entry], sample: Sample) -> None:
    """Raise a ``ValueError`` if a part of the rows was left out of the draw, as when it was added afterwards."""
    stretch = unsampled_stretch(list(_are_drawn(entries, sample).values()))
    if stretch:
        raise ValueError(
            f"The sample has no row from a stretch of {stretch} texts, so it was not drawn from all of them. If those "
            "were added later, extend the sample with as large a share of them, drawn at random, as it has of the "
            f"others. {_REDRAW}"
        )


class TextScores:
    """What is known of each text without its label: its classes' probabilities, and how sure the classifier is."""

    def __init__(self, texts: Sequence[Parts], classes: int, examples: Collection[Parts]) -> None:
        self.examples = examples
        self._places = {text: place for place, text in enumerate(texts)}
        self._values = np.full((len(texts), 1 + min(classes, _MOST_COLUMNS)), np.nan, dtype=np.float32)

    def add(self, texts: Sequence[Parts], probabilities: Tensor) -> None:
        columns = self._values.shape[1] - 1
        shared = [probabilities[:, column::columns].sum(dim=1).numpy() for column in range(columns)]
        doubt = (probabilities * (1 - probabilities)).sum(dim=1).numpy()
        self._values[[self._places[text] for text in texts]] = np.stack([doubt, *shared], axis=1)

    def of(self, texts: Sequence[Parts]) -> NDArray[np.float32]:
        """(texts, columns). The first column is the doubt. A text that has no scores has NaN."""
        return self._values[[self._places[text] for text in texts]]


def check_scores(entries: Sequence[Entry], sample: Sample, scores: TextScores, selections: Selections) -> None:
    """Raise a ``ValueError`` if the sample is too unlike the rows to have been drawn from them at random."""
    drawn = [*sample.entries, *sample.unlabelled]
    # A held-out example is scored by other heads than most texts are, which are sure to another degree.
    compares_doubt = not any(entry.text in scores.examples for entry in drawn)

    def columns_by_group(own: Sequence[Entry]) -> dict[Hashable, NDArray[np.float32]]:
        texts_by_group = defaultdict(list)
        for entry in own:
            texts_by_group[entry.group].append(entry.text)
        return {group: columns_of(texts) for group, texts in texts_by_group.items()}

    def columns_of(texts: list[Parts]) -> NDArray[np.float32]:
        is_suggested = np.array(are_suggested(texts, selections), dtype=np.float32)
        columns = np.column_stack([is_suggested, scores.of(texts)[:, 0 if compares_doubt else 1 :]])
        return columns[~np.isnan(columns).any(axis=1)]

    rows = columns_by_group(entries)
    column = unlike_column([(rows[group], own) for group, own in columns_by_group(drawn).items()])
    if column == 0:
        raise ValueError(
            "The sample has far more or fewer of the texts that the classifier suggested than a random one would. If "
            f"it was drawn from the others alone, count it as a sample of the rest. {_REDRAW}"
        )
    if column is not None:
        raise ValueError(
            "The classifier's scores show that the sample is unlike the texts that are counted, so it is not a random "
            f"one of them. {_REDRAW}"
        )
    in_one_stretch = {
        group
        for group, is_drawn in _are_drawn(entries, sample).items()
        if _LEAST_PATTERN <= is_drawn.sum() < len(is_drawn) and is_one_stretch(is_drawn)
    }
    # Two halves of all the rows show a drift far better than a few rows do.
    unseen = [entry for entry in entries if entry.group in in_one_stretch and entry.text not in scores.examples]
    halves = [(own[:, 1:], own[: len(own) // 2, 1:]) for own in columns_by_group(unseen).values()]
    if unlike_column(halves) is not None:
        raise ValueError(
            "The sample's rows follow each other among the texts, whose order is not random, as the classifier's "
            f"scores show. {_REDRAW}"
        )


def looks_picked_by_class(sample: Sample) -> bool:
    """Whether most of its classes have the very same number of rows. A note then says what follows."""
    if isinstance(sample.labels[0], tuple):
        return False
    sizes = list(Counter(sample.labels).values())
    equals = sizes.count(max(sizes))
    if max(sizes) < _LEAST_PATTERN or equals < 2 or 2 * equals <= len(sizes):
        return False
    note(
        f"The sample has {max(sizes)} rows each of {equals} classes, so it may have been picked by class. The "
        "intervals are wider to allow for that. The shares are right only if the sample is random."
    )
    return True


# A truly random sample fails a test with these probabilities.
_GAP_RISK = 0.0005
_SCORE_RISK = 0.002
_DRAWS = 10_000
_USUAL_DEVIATION = 2.5  # Up to so many standard deviations, no draws are needed to clear a sample.
_DENSE = 0.8


def is_one_stretch(is_sampled: NDArray[np.bool_]) -> bool:
    """Whether the sampled rows follow each other. They are then as random as the order of all the rows."""
    places = np.flatnonzero(is_sampled)
    return bool(len(places) and len(places) >= _DENSE * (places[-1] - places[0] + 1))


def unsampled_stretch(groups: Sequence[NDArray[np.bool_]]) -> int:
    """The length of a run of unsampled rows that is too long for chance, or else 0. A group is true where sampled."""
    for is_sampled in groups:
        places = np.flatnonzero(is_sampled)
        if not len(places) or is_one_stretch(is_sampled):
            continue
        longest = int(np.diff([-1, *places, len(is_sampled)]).max()) - 1
        chance = (len(places) + 1) * hypergeom.pmf(0, len(is_sampled), longest, len(places))
        if chance * len(groups) < _GAP_RISK:
            return longest
    return 0


def unlike_column(groups: Sequence[tuple[NDArray[np.float32], NDArray[np.float32]]]) -> int | None:
    """A column whose mean over the sample is too far from that over all rows for chance, if there is one.

    Each group has the (rows, columns) scores of all its rows, and those of its sample. Scores are often skewed, so
    the largest deviation is compared with those of random draws.
    """
    groups = [(rows, sample) for rows, sample in groups if 0 < len(sample) < len(rows)]
    if not groups:
        return None
    # A sample that is a large part of its rows can differ less from them.
    pools = [
        (rows - rows.mean(axis=0)) * np.sqrt((len(rows) - len(sample)) / (len(rows) - 1)) for rows, sample in groups
    ]
    spreads = np.sqrt(sum(len(sample) * pool.var(axis=0) for pool, (_, sample) in zip(pools, groups))) + 1e-3
    deviations = np.abs(sum((sample - rows.mean(axis=0)).sum(axis=0) for rows, sample in groups)) / spreads
    if deviations.max() < _USUAL_DEVIATION:
        return None
    random = np.random.default_rng(0)
    sums = np.zeros((_DRAWS, len(spreads)))
    for pool, (_, sample) in zip(pools, groups):
        for _ in sample:
            sums += pool[random.integers(len(pool), size=_DRAWS)]
    chance = ((np.abs(sums) / spreads).max(axis=1) >= deviations.max()).mean()
    return int(deviations.argmax()) if chance < _SCORE_RISK else None
