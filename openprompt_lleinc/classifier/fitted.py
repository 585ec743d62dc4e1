"""The mathematics of one fit, tied to the examples' texts and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..core.calibration import MIN_SHOTS
from ..core.decision import Decision
from ..core.examples import Features, check_classes
from ..core.prototypes import CrossFittedPrototypes
from ..core.recipe import Recipe, adapt
from ..core.selection import label_margins
from ..core.unlabelled import Guesses, learn_from
from ..tables.values import Label, Text
from .corpus import Corpus, Row
from .estimate import Estimate, estimate
from .reader import Reader

METHODS = ("lleinc", "proto")


@dataclass(frozen=True)
class Evidence:
    """An example, and its share of a prediction's score. A ``guessed`` one is an unlabelled text."""

    text: Text
    label: Label
    share: float
    guessed: bool = False


@dataclass(frozen=True)
class Explanation:
    """Why a text got its class. The shares sum to 1; a negative one spoke against the class.

    Attributes:
        prediction: The most probable class, whatever the threshold.
        confidence: Its probability.
        score: Its score, before the scores become probabilities.
        examples: The examples of that class with the largest shares, largest first.
        other_examples: The total share of the class's remaining examples.
        label_words: The label words' share.
        early: Whether the text was answered before all models and templates had read it.
    """

    text: Text
    prediction: Label
    confidence: float
    score: float
    examples: list[Evidence]
    other_examples: float
    label_words: float
    early: bool = False


def classes_of(rows: list[Row]) -> tuple[list[Any], Tensor]:
    """The sorted classes, and the labelled rows' indices into them. There must be two or more."""
    labels: list[Any] = [row.label for row in rows if row.label is not None]
    if not labels:
        raise ValueError("There are no examples. Give texts and labels of at least two classes.")
    index = {label: position for position, label in enumerate(sorted(set(labels)))}
    indices = torch.tensor([index[label] for label in labels])
    check_classes(indices, list(index))
    return list(index), indices


class Fitted:
    """A classifier over a corpus. It keeps no reference to the language models.

    Args:
        blocks: The indices of the only blocks to use.
        guesses: Another classifier's guesses at the corpus's unlabelled rows, to use in place of its own.

    Attributes:
        rows, labels: The labelled rows, and their indices into ``classes``.
        plain: The fit without any guess, from which the estimate and the audit come.
        guessed: The unlabelled texts that joined the fit, after the labelled rows.
        decision: What predicts.
    """

    def __init__(
        self,
        corpus: Corpus,
        reader: Reader,
        method: str,
        label_words: list[list[str]] | None,
        adaptive: bool,
        blocks: list[int] | None = None,
        guesses: Guesses | None = None,
    ) -> None:
        labelled = corpus.where(lambda row: row.label is not None)
        self.rows, self.words, self.is_early = labelled.rows, label_words, blocks is not None
        self.blocks = blocks or list(range(len(corpus.states)))
        self.classes, self.labels = classes_of(self.rows)
        examples, weights = self.features(reader, labelled.states), reader.setup.weights(self.blocks)
        self.word_scores = [] if examples.words is None else examples.words[:2].tolist()
        self.recipe = adapt(examples.views, self.labels, weights) if adaptive else Recipe(weights)
        decide = self.recipe.decide if method == "lleinc" else partial(_prototypes, self.recipe)
        self.plain = self.decision = decide(examples, self.labels)
        self.guesses, self.guessed = guesses, list[Text]()
        if adaptive and (rest := corpus.where(lambda row: row.label is None)).rows:
            unlabelled = self.features(reader, rest.states)
            self.decision, self.guesses = learn_from(unlabelled, self.plain, decide, self.recipe, guesses)
            self.guessed = [rest.rows[index].text for index in self.guesses.rows.tolist()]

    def features(self, reader: Reader, states: Sequence[Tensor] | Mapping[int, Tensor]) -> Features:
        own = {block: states[block] for block in self.blocks}
        return Features.of(list(own.values()), reader.word_scores(own, self.words) if self.words else None)

    def logits(self, rows: Features) -> Tensor:
        return self.decision.logits(self.decision.scores(rows))

    def estimate(self) -> Estimate:
        held_out = None if self.plain.held_out is None else self.plain.example_scores.argmax(dim=1)
        return estimate(self.classes, self.labels, held_out)

    def audit(self) -> pd.DataFrame:
        if self.plain.held_out is None:
            raise ValueError(f"There are too few examples to audit. Label at least {MIN_SHOTS} for most classes.")
        logits = self.plain.logits(self.plain.example_scores)
        margins, rivals = label_margins(logits, self.labels)
        table = pd.DataFrame(
            {
                "text": [row.text for row in self.rows],
                "label": [row.label for row in self.rows],
                "label_probability": logits.gather(1, self.labels[:, None])[:, 0].exp().numpy(),
                "rival": [self.classes[index] for index in rivals],
                "rival_probability": logits.gather(1, rivals[:, None])[:, 0].exp().numpy(),
                "suspect": (margins < 0).numpy(),
            }
        )
        return table.iloc[margins.argsort(stable=True).numpy()].reset_index(drop=True)

    def explain(self, texts: list[Text], rows: Features, top: int | None) -> list[Explanation]:
        contributions = self.decision.scorer.contributions(rows.views)
        if contributions is None:
            raise ValueError("A learned prototype has no exact share for each example. Fit with method='lleinc'.")
        logits = self.logits(rows)
        from_words = torch.zeros_like(logits) + self.decision.word_scores(rows.words)
        known = [row.text for row in self.rows] + self.guessed
        explanations = []
        for row, (text, best) in enumerate(zip(texts, logits.argmax(dim=1).tolist())):
            members = (self.decision.labels == best).nonzero()[:, 0]
            amounts, order = contributions[row, members].sort(descending=True)
            score = float(amounts.sum() + from_words[row, best])
            shares = (amounts / (score or 1.0)).tolist()
            label = self.classes[best]
            examples = [
                Evidence(known[index], label, share, guessed=index >= len(self.rows))
                for index, share in zip(members[order][:top].tolist(), shares)
            ]
            rest, word_share = sum(shares[len(examples) :], 0.0), float(from_words[row, best]) / (score or 1.0)
            explanations.append(
                Explanation(
                    text, label, float(logits[row, best].exp()), score, examples, rest, word_share, self.is_early
                )
            )
        return explanations


def _prototypes(recipe: Recipe, examples: Features, labels: Tensor) -> Decision:
    return Decision(CrossFittedPrototypes(examples.views, labels, recipe.weights), examples, labels)
