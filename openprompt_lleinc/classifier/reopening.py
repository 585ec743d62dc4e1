"""Finding a saved classifier's models again, and checking that they are the same."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..encoding.cache import tolerance
from .models import load_model
from .reader import Reader
from .setups import model_names
from .storage import Saved


def relocated(saved: Saved, model: Any, device_map: Any) -> Saved:
    """The same classifier, with its first models, or all of them, in these places."""
    names, models = model_names(model), saved.setup.models
    if len(names) > len(models):
        raise ValueError(f"This classifier has only {saved.setup.names}, but {len(names)} models were given.")
    moved = tuple(
        load_model(old._replace(name=name, revision=None), device_map).checkpoint for name, old in zip(names, models)
    )
    return replace(saved, setup=replace(saved.setup, models=moved + models[len(moved) :]))


def reopen(saved: Saved, cache: str | Path | None, device_map: Any) -> Reader:
    reader = Reader(saved.setup, [load_model(model, device_map) for model in saved.setup.models], cache)
    examples = saved.corpus.where(lambda row: row.label is not None)
    same = reader.agrees(examples.texts, examples.states)
    if same and saved.words:
        scores = reader.word_scores({index: own[:2] for index, own in enumerate(examples.states)}, saved.words)
        same = np.allclose(scores, saved.word_scores, atol=10 * tolerance(reader.full_precision))
    if not same:
        raise ValueError(
            f"The model ({saved.setup.names}) has changed since this classifier was fitted: it no longer gives the "
            "stored values. Restore the model, or fit again."
        )
    return reader
