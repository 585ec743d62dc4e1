"""From rows to a fitted state: choosing the featurizers, encoding the texts that are new, and fitting the heads."""

from collections.abc import Sequence
from dataclasses import replace

from ..featurizers import Checkpoint, presets
from ..featurizers.base import Parts
from ..featurizers.choice import Needs, language_sample
from ..featurizers.runtime import Runtime
from ..featurizers.union import FeaturizerUnion
from ..head.store import ExampleStore, Row
from ..messages import note, refuse_unknown
from ..tables.values import Label, Text, label_key, text_key
from . import checks
from .arguments import Arguments
from .llm import with_answered_examples, with_earlier_answers
from .near_copies import example_groups
from .stages import StageFitter, Stages
from .state import FittedState, Setup
from .task import Task


def fit(
    arguments: Arguments,
    task: Task,
    rows: Sequence[Row],
    runtime: Runtime,
    earlier: Setup | None = None,
    checkpoints: Sequence[Checkpoint] = (),
) -> FittedState:
    """A fit to these tallied rows. ``earlier`` may have features to reuse, and ``checkpoints`` the commits to keep."""
    checks.check_fittable(arguments, task, rows)
    _note_language(arguments, task, rows)
    union = presets.choose(arguments, _needs(arguments, task, rows), bool(task.question), runtime, checkpoints)
    union = union.for_task(task.description, runtime)
    setup = Setup(arguments, task, union, _reusable_store(earlier, union, runtime))
    return fit_rows(setup, with_earlier_answers(setup, rows, earlier), runtime)


def refit(setup: Setup, task: Task, rows: Sequence[Row], runtime: Runtime) -> FittedState:
    """A fit to other rows, which equals a fresh one. The models stay, unless these rows or classes ask for others."""
    arguments = setup.arguments
    checks.check_fittable(arguments, task, rows)
    before = _needs(arguments, setup.task, setup.store.rows)
    after = _needs(arguments, task, rows)
    union = setup.featurizer
    if after != before._replace(has_pairs=after.has_pairs):
        is_same_language = after.language == before.language
        union = presets.choose(arguments, after, bool(task.question), runtime, union.checkpoints, is_same_language)
    union = union.for_task(task.description, runtime)

    if after.language != before.language and union.checkpoints != setup.featurizer.checkpoints:
        _note_language(arguments, task, rows)
        note(f"The examples' language has changed, so every text is encoded again, with {union.names}.")
    elif after == before and setup.store.rows and _encodes_again(union, setup.featurizer):
        note("The list of classes has changed, so every text is encoded again.")
    changed = Setup(arguments, task, union, _carried_over(setup, rows, union, runtime))
    return fit_rows(changed, with_earlier_answers(changed, rows, setup), runtime)


def fit_rows(setup: Setup, rows: Sequence[Row], runtime: Runtime) -> FittedState:
    """A fit to exactly these rows. Only the texts that the setup's store lacks are encoded."""
    store = setup.featurizer.with_rows(setup.store, with_answered_examples(setup, rows, runtime), runtime)
    state = fit_heads(replace(setup, store=store), runtime)
    checks.note_weaknesses(state, runtime)
    return state


def fit_heads(setup: Setup, runtime: Runtime) -> FittedState:
    """A fit to the stored features."""
    first_scores = checks.first_scores(setup, runtime)
    checks.check_names(setup, first_scores)
    examples = setup.store.labelled.rows
    misspelt = checks.misspelt_classes(setup.task, examples)
    groups = example_groups(examples)
    fitter = StageFitter(setup.task, setup.featurizer, setup.store, setup.arguments.method, groups, misspelt)
    union = setup.featurizer
    # A column's answers help to choose the pseudo-labels. A server was not asked about the unlabelled texts.
    first = fitter.stage(union.local_positions if setup.arguments.llm else union.positions, runtime)
    if not union.llm_member:
        return FittedState.of(setup, first_scores.tolist(), Stages(fitter, first))
    second = fitter.stage(union.positions if setup.arguments.llm else union.local_positions, runtime, last=first.head)
    local, joined = (first, second) if setup.arguments.llm else (second, first)
    return FittedState.of(setup, first_scores.tolist(), Stages(fitter, joined), Stages(fitter, local))


def _encodes_again(union: FeaturizerUnion, earlier: FeaturizerUnion) -> bool:
    """Whether a model has to see the stored texts a second time."""
    shared = union.shared_members(earlier)
    return any(union.members.index(member) not in shared for member in union.model_members)


def _deciding_texts(rows: Sequence[Row]) -> list[Parts]:
    """The texts by which the models are chosen: the examples, or without any, the unlabelled ones."""
    keys = [row.key for row in rows if row.label is not None] or [row.key for row in rows]
    return list(dict.fromkeys(keys))  # A store keeps a repeated row once, and must come to the same choice.


def _needs(arguments: Arguments, task: Task, rows: Sequence[Row]) -> Needs:
    return Needs.of(arguments, _deciding_texts(rows), task.question, task.class_texts, task.leans_on_words(rows))


def _note_language(arguments: Arguments, task: Task, rows: Sequence[Row]) -> None:
    presets.note_language(arguments, language_sample(_deciding_texts(rows), task.question, task.class_texts))


def _reusable_store(earlier: Setup | None, union: FeaturizerUnion, runtime: Runtime) -> ExampleStore:
    """A saved classifier's features, if these featurizers still give them; or else none."""
    if not (earlier and earlier.store.rows and union.gives_same_features(earlier.featurizer)):
        return ExampleStore()
    store = earlier.store
    return store if union.still_gives(store.features, [row.key for row in store.rows[:2]], runtime) else ExampleStore()


def _carried_over(setup: Setup, rows: Sequence[Row], union: FeaturizerUnion, runtime: Runtime) -> ExampleStore:
    """Those of the rows that the setup stores, for another union. Only a featurizer that differs runs again."""
    if union.gives_same_features(setup.featurizer):
        return setup.store
    keys = {row.key for row in rows}
    store = setup.store.where(lambda row: row.key in keys)
    shared = union.shared_members(setup.featurizer)
    if not (store.rows and shared):
        return ExampleStore()
    stored = setup.featurizer.unpack(store.features)
    features = {position: stored[old_position] for position, old_position in shared.items()}
    changed = [position for position in union.positions if position not in shared]
    if changed:
        features |= union.transform_all([row.key for row in store.rows], changed, runtime)
    return ExampleStore(store.rows, union.pack(features))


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
    if task.kind.is_multilabel:
        rows = [row._replace(label=row.label and tuple(sorted(set(row.label) - gone_labels))) for row in rows]
    declared = {label: text for label, text in task.declared.items() if label not in gone_labels}
    return replace(setup, task=replace(task, declared=declared)), rows
