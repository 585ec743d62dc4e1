"""From what a folder holds to a snapshot whose models are loaded and checked."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.store import ExampleStore
from ..messages import note
from . import fitting
from .model_checks import check_models
from .snapshot import Setup, Snapshot
from .storage import SavedClassifier


def opened(saved: SavedClassifier, setup: Setup, folder: Path) -> Snapshot:
    """``setup`` is the saved one, with its models where they are now."""
    if setup.featurizer.preambles != saved.preambles:
        note(
            f"The states in {folder} were not read where its chat model's answer starts, so its texts are read again. "
            "Its answers may differ from the earlier ones. Save it again to keep this fit."
        )
        return fitting.fit(replace(setup, store=ExampleStore()), setup.store.rows, progress=True)
    check_models(setup, saved.word_scores)
    if saved.stages:
        *early_stages, last_stage = saved.stages
        return Snapshot.of(setup, saved.word_scores, last_stage, partial(list, early_stages))
    note(
        f"{folder} holds no head that this release can use, so one was fitted to its stored states. Its "
        "answers and confidences may differ from the earlier release's. Save it again to keep this fit."
    )
    return fitting.with_heads(setup)
