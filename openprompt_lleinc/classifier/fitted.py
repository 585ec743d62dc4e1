"""The mathematics of one fit, tied to the examples' texts and labels."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..core.calibration import MIN_SHOTS
from ..core.decision import Decision
from ..core.examples import as_float64, check_classes
from ..core.lleinc import Reembedding
from ..core.prototypes import CrossFittedPrototypes
from ..core.selection import label_margins
from ..core.settings import ManifoldSettings
from .corpus import Corpus, Row
from .estimate import Estimate, estimate
from .inputs import Label, Text
from .reader import Reader

METHODS = ("lleinc", "proto")


@dataclass(frozen=True)
class Evidence:
    """An example, and its share of a prediction's score."""

    text: Text
    label: Label
    share: float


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
    """

    text: Text
    prediction: Label
    confidence: float
    score: float
    examples: list[Evidence]
    other_examples: float
    label_words: float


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
    """A classifier over a corpus's labelled rows. It keeps no reference to the language model."""

    def __init__(self, corpus: Corpus, reader: Reader, method: str, label_words: list[list[str]] | None) -> None:
        examples = corpus.where(lambda row: row.label is not None)
        self.rows = examples.rows
        self.classes, self.labels = classes_of(self.rows)
        self.words = label_words
        views, words = self.features(reader, examples.states)
        self.word_scores = [] if words is None else words[:2].tolist()
        scorer = (
            Reembedding(views, self.labels, ManifoldSettings())
            if method == "lleinc"
            else CrossFittedPrototypes(views, self.labels)
        )
        self.decision = Decision(scorer, views, self.labels, words)

    def features(self, reader: Reader, states: list[Tensor]) -> tuple[list[Tensor], Tensor | None]:
        return as_float64(states), reader.word_scores(states, self.words) if self.words else None

    def estimate(self) -> Estimate:
        if self.decision.held_out is None:
            return estimate(self.classes, self.labels, None)
        return estimate(self.classes, self.labels, self.decision.example_logits.argmax(dim=1))

    def audit(self) -> pd.DataFrame:
        if self.decision.held_out is None:
            raise ValueError(f"There are too few examples to audit. Label at least {MIN_SHOTS} for most classes.")
        logits = self.decision.example_logits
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

    def explain(
        self, texts: list[Text], views: list[Tensor], words: Tensor | None, top: int | None
    ) -> list[Explanation]:
        scorer = self.decision.scorer
        if not isinstance(scorer, Reembedding):
            raise ValueError("A learned prototype has no exact share for each example. Fit with method='lleinc'.")
        logits, contributions = self.decision.logits(views, words), scorer.contributions(views)
        from_words = torch.zeros_like(logits) if words is None else self.decision.word_scores(words)
        explanations = []
        for row, (text, best) in enumerate(zip(texts, logits.argmax(dim=1).tolist())):
            members = (self.labels == best).nonzero()[:, 0]
            amounts, order = contributions[row, members].sort(descending=True)
            score = float(amounts.sum() + from_words[row, best])
            shares = (amounts / (score or 1.0)).tolist()
            label = self.classes[best]
            examples = [
                Evidence(self.rows[index].text, label, share) for index, share in zip(members[order][:top], shares)
            ]
            rest, word_share = sum(shares[len(examples) :], 0.0), float(from_words[row, best]) / (score or 1.0)
            explanations.append(
                Explanation(text, label, float(logits[row, best].exp()), score, examples, rest, word_share)
            )
        return explanations
