"""Several classifiers on the same texts, one for each variable. What ignores the task is computed once for all."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace

from ..featurizers.base import Parts, groups_to_share, in_chunks, sharing_features
from ..messages import about
from ..tables.values import Text, text_key
from .cascade import Cascade, StageResult
from .predictions import Prediction, predictions_of
from .tally import Tally
from .validation import parse_texts


def run_together(
    cascades: Mapping[str, Cascade],
    texts: Sequence[Parts],
    take: Callable[[str, StageResult], None],
    skipped: Mapping[str, Container[Parts]] | None = None,
) -> dict[str, Tally]:
    """Pass each variable's results to ``take``, but for any texts that it has ``skipped``.

    All go through one group of texts before any starts the next, so only its features and its passages' are held.
    """
    tallies = {name: Tally() for name in cascades}
    silent = {name: replace(own, runtime=replace(own.runtime, progress=False)) for name, own in cascades.items()}
    for chunk in in_chunks(len(texts), any(cascade.runtime.progress for cascade in cascades.values())):
        for rows in groups_to_share(texts, chunk.positions):
            with sharing_features():
                for name, cascade in silent.items():
                    positions = [row for row in rows if not skipped or texts[row] not in skipped[name]]
                    with about(name):
                        for result in cascade.run([texts[position] for position in positions], tallies[name]):
                            take(name, result._replace(positions=[positions[row] for row in result.positions]))
    return tallies


def classify_together(
    cascades: Mapping[str, Cascade], texts: list[Text], explain: bool
) -> tuple[dict[str, list[Prediction]], dict[str, Tally]]:
    """The texts are all single or all pairs."""
    for name, cascade in cascades.items():
        with about(name):
            parse_texts(texts[:1], cascade.state.featurizer.has_pairs, may_be_empty=True)
    found: dict[str, dict[int, Prediction]] = {name: {} for name in cascades}

    def take(name: str, result: StageResult) -> None:
        found[name] |= predictions_of(cascades[name].state, texts, result, explain)

    tallies = run_together(cascades, list(map(text_key, texts)), take)
    return {name: [own[position] for position in range(len(texts))] for name, own in found.items()}, tallies


def note_tallies(cascades: Mapping[str, Cascade], tallies: Mapping[str, Tally]) -> None:
    for name, tally in tallies.items():
        with about(name):
            tally.note(cascades[name].settings.max_novelty)
