"""Fitting anew after an earlier fit: what is reused, and what is taken out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.features import Features
from ..core.store import ExampleStore, Row
from ..features import presets
from ..features.choice import ModelChoice
from ..features.chunks import Parts
from ..features.joined import JoinedFeaturizer
from ..features.needs import Needs
from ..messages import note, refuse_unknown
from ..saved.index import NewerFormat
from ..tables.values import Label, Text, label_key, text_key
from . import storage
from .snapshot import Setup
from .task import Task


def setup_in(folder: Path) -> Setup | None:
    """That of the classifier that a fit into this folder would replace, if there is one that can be read."""
    try:
        return storage.read(folder).setup
    except NewerFormat:
        raise
    except (OSError, ValueError):
        return None


def reusable_store(earlier: Setup | None, featurizer: JoinedFeaturizer) -> ExampleStore:
    """The earlier states, if this featurizer still gives them; or else none."""
    if not earlier or earlier.featurizer != featurizer or not earlier.store.rows:
        return ExampleStore()
    first_texts = [row.key for row in earlier.store.rows[:2]]
    return earlier.store if featurizer.agrees(first_texts, earlier.store.features) else ExampleStore()


def deciding_texts(rows: Sequence[Row]) -> list[Parts]:
    """The texts by which the models are chosen: the examples, or without any, the unlabelled ones."""
    return [row.key for row in rows if row.label is not None] or [row.key for row in rows]


def suited(setup: Setup, task: Task, rows: Sequence[Row]) -> Setup:
    """The setup for this task. It keeps its models and views, unless these rows or words ask for others."""
    featurizer = setup.featurizer
    choice = ModelChoice.of({"model": [checkpoint.name for checkpoint in featurizer.checkpoints], **setup.choice})
    texts = deciding_texts(rows)
    before = Needs.of(choice, deciding_texts(setup.store.rows), task.question, setup.task.words)
    after = Needs.of(choice, texts, task.question, task.words)
    if after == before._replace(has_pairs=after.has_pairs):
        return replace(setup, task=task)

    chosen = presets.choose(choice, texts, task.question, task.words, featurizer.cache, featurizer.device_map)
    is_same_reading = replace(chosen, blocks=featurizer.blocks, wording=featurizer.wording) == featurizer
    if is_same_reading and featurizer.asking(task.question, task.words) is featurizer and setup.store.rows:
        return replace(setup, task=task, featurizer=chosen, store=_in_blocks_of(chosen, setup))
    if chosen.checkpoints != featurizer.checkpoints:
        cause = "examples' language has" if before.language != after.language else "classes' words have"
        note(f"The {cause} changed, so every text is encoded again, with {chosen.names}.")
    return replace(setup, task=task, featurizer=chosen, store=ExampleStore())


def _in_blocks_of(featurizer: JoinedFeaturizer, setup: Setup) -> ExampleStore:
    """The setup's store, for a featurizer that differs only in its blocks. Only the new ones are read."""
    states = dict(zip(setup.featurizer.blocks, setup.store.features.views))
    new_blocks = [index for index, block in enumerate(featurizer.blocks) if block not in states]
    fresh = featurizer.encode([row.key for row in setup.store.rows], new_blocks)
    states |= {featurizer.blocks[index]: fresh[index] for index in new_blocks}
    return ExampleStore(setup.store.rows, Features([states[block] for block in featurizer.blocks]))


def without(setup: Setup, texts: Sequence[Text], classes: Sequence[Label]) -> tuple[Setup, list[Row]]:
    """The setup and the rows that remain without these texts and classes. A tag is taken off its examples."""
    task = setup.task
    gone_texts = {text_key(text): text for text in texts}
    unknown = gone_texts.keys() - {row.key for row in setup.store.rows}
    if unknown:
        raise ValueError(f"{gone_texts[unknown.pop()]!r:.60} is not among the examples.")
    names = list(map(label_key, classes))
    refuse_unknown(names, list(map(label_key, task.classes)), "the classes")
    gone_labels = {label for label in task.classes if label_key(label) in names}
    rows = [row for row in setup.store.rows if row.key not in gone_texts and row.label not in gone_labels]
    if task.has_tags:
        rows = [row._replace(label=row.label and tuple(sorted(set(row.label) - gone_labels))) for row in rows]
    declared = {label: text for label, text in task.declared.items() if label not in gone_labels}
    return replace(setup, task=replace(task, declared=declared)), rows
