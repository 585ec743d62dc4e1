"""The toy task as plain texts and labels, for the classifier and its commands."""

import numpy as np
import pandas as pd

import tiny
from workspace import ROOT

TEMPLATES = ["{text} it was {mask}"]


def table(shots=5, start=0):
    rows = tiny.examples(shots, start)
    return [row.text_a for row in rows], [tiny.CLASSES[row.label] for row in rows]


TEXTS, LABELS = table()
NEW, TRUTH = table(3, start=20)
POOL, HIDDEN = table([20, 4, 4], start=30)


def same(first, second, texts=NEW):
    np.testing.assert_allclose(first.predict_proba(texts), second.predict_proba(texts), atol=1e-4)


TABLE = pd.DataFrame({"text": TEXTS, "label": LABELS})
CLEAN = TABLE.to_csv(index=False)
TICKETS, LATER = (pd.read_csv(ROOT / f"openprompt_lleinc/data/tickets_{split}.csv") for split in ("train", "test"))
