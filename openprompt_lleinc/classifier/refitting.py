"""Fitting anew after an earlier fit: what is reused, and what is taken out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.store import ExampleStore
from ..features.joined import JoinedFeaturizer
from ..messages import refuse_unknown
from ..tables.values import Text, label_key, text_key
from . import storage
from .index import NewerFormat
from .snapshot import Snapshot


def classifier_in(folder: Path) -> Snapshot | None:
    """The classifier that a fit into this folder would replace, if there is one that can be read."""
    try:
        return storage.read(folder)[0]
    except NewerFormat:
        raise
    except (OSError, ValueError):
        return None


def reusable_store(earlier: Snapshot | None, featurizer: JoinedFeaturizer) -> ExampleStore:
    """The earlier states, if this featurizer still gives them; or else none."""
    if not earlier or earlier.featurizer != featurizer or not (store := earlier.store).rows:
        return ExampleStore()
    return store if featurizer.agrees([row.key for row in store.rows[:2]], store.features) else ExampleStore()


def without(snapshot: Snapshot, texts: Sequence[Text], classes: Sequence[Any], progress: bool) -> Snapshot:
    """A fresh fit without these texts and classes. A tag is taken off its examples, which stay."""
    gone, names = {text_key(text): text for text in texts}, list(map(label_key, classes))
    if unknown := gone.keys() - {row.key for row in snapshot.store.rows}:
        raise ValueError(f"{gone[unknown.pop()]!r:.60} is not among the examples.")
    refuse_unknown(names, list(map(label_key, snapshot.classes)), "the classes")
    labels = {label for label in snapshot.classes if label_key(label) in names}
    kept = [row for row in snapshot.store.rows if row.key not in gone and row.label not in labels]
    if snapshot.has_tags:
        kept = [row._replace(label=row.label and tuple(tag for tag in row.label if tag not in labels)) for row in kept]
    declared = {label: text for label, text in snapshot.declared.items() if label not in labels}
    return replace(snapshot, declared=declared).with_rows(kept, progress)
