"""Which examples' labels are suspect, by their held-out logits."""

import pandas as pd
import torch

from ..head.decision import Decision
from ..head.examples import MIN_SHOTS
from ..pipeline.state import FittedState
from ..tables.values import public


def audit(state: FittedState, decision: Decision) -> pd.DataFrame:
    """A label is suspect only if a rival beats it in the examples' own mix, in the decision's, and among even classes.

    A skewed mix alone would suspect most of a rare class, and an even one alone much of a common class.
    """
    head = state.head
    if not len(head.held_out):
        raise ValueError(f"There are too few examples to audit. Label at least {MIN_SHOTS} of each class.")
    has_class = head.labelled.targets.bool()
    kind = decision.kind
    priors = torch.stack([kind.prior_logits(head.class_prior), kind.prior_logits(decision.class_prior)])
    logits = torch.cat([head.held_out[None], head.held_out + priors[:, None]])  # (mixes, examples, classes)
    probabilities = decision.choose(head.held_out).probabilities
    rivals, least_margins = kind.rivals(logits, has_class)
    rows = state.store.labelled.rows
    columns = {
        "text": pd.Series([row.text for row in rows], dtype=object),  # Arrow's strings cannot hold half an emoji.
        "label": [public(row.label) for row in rows],
        "label_probability": kind.confidence(probabilities, has_class).numpy(),
        "rival": state.task.labels(rivals),
        "rival_probability": kind.confidence(probabilities, rivals).numpy(),
        "suspect": (least_margins < 0).numpy(),
    }
    return pd.DataFrame(columns).iloc[least_margins.argsort(stable=True).numpy()].reset_index(drop=True)
