"""What a fit refuses or warns of, and whether the models still give what they gave."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import psutil
import torch
from torch import Tensor

from ..featurizers import tolerance
from ..featurizers.runtime import Runtime
from ..featurizers.zero_shot import drops_descriptions, head_features
from ..head.examples import MIN_SHOTS
from ..head.fit import bytes_to_fit
from ..head.pseudo_labels import why_none_joined
from ..head.store import ExampleStore, Row
from ..messages import listed, note
from ..tables.values import Label, has_escape, label_key, labels_in
from .arguments import Arguments
from .state import FittedState, Setup
from .task import Task

_USUAL_BYTES = 4e9
_TEXTS_TO_TRY = 100
_RARITY = 5  # A label may be a misspelling of one that has this many times its examples.
_LIKENESS = 0.8


def check_fittable(arguments: Arguments, task: Task, rows: Sequence[Row]) -> None:
    """Raise a ``ValueError`` for what would otherwise show only once every text is encoded."""
    if task.kind.is_multilabel and arguments.method != "lleinc":
        raise ValueError(f"The method {arguments.method!r} gives a text one label. For tags, use 'lleinc'.")
    _check_memory(sum(row.label is not None for row in rows), len(task.classes))


def _check_memory(examples: int, classes: int) -> None:
    """Thousands of classes can take more than a machine has."""
    needed = bytes_to_fit(examples, classes)
    if needed <= _USUAL_BYTES:
        return
    need = f"Fitting {examples} examples of {classes} classes needs about {needed / 1e9:.0f} GB of memory"
    memory = psutil.virtual_memory().total
    if needed > memory:
        raise ValueError(f"{need}, and this machine has {memory / 1e9:.0f}. Use fewer classes or examples.")
    note(f"{need}.")


def first_scores(setup: Setup, runtime: Runtime) -> Tensor:
    """The zero-shot scores of the first two examples, or of a fixed text if there is none."""
    union = setup.featurizer
    examples = setup.store.labelled
    features = union.unpack(examples.features[:2]) if examples.rows else union.probe(runtime)
    scores = head_features(union, features, runtime).zero_shot_scores
    return torch.zeros(0) if scores is None else scores


def check_names(setup: Setup, scores: Tensor) -> None:
    """Raise a ``ValueError`` if a class without an example gets the very scores that another class gets."""
    classes = setup.task.classes
    if setup.task.kind.is_multilabel or setup.arguments.has_llm or setup.task.has_every_class(setup.store.rows):
        return
    if setup.task.scale and len({row.label for row in setup.store.labelled.rows}) > 1:
        return
    labels = {row.label for row in setup.store.labelled.rows}
    _, kinds, counts = scores.view(-1, len(classes)).T.unique(dim=0, return_inverse=True, return_counts=True)
    for label, equals in zip(classes, counts[kinds]):
        if label not in labels and equals > 1:
            raise ValueError(
                f"The class {label!r} has no example, and {setup.featurizer.names} cannot tell it from another class "
                "by its words. Give it an example, other words or another model."
            )


def misspelt_classes(task: Task, examples: Sequence[Row]) -> list[int]:
    """The positions of the very rare classes that are a slip of the keys away from a common one. A note names them."""
    sizes = Counter(label for row in examples for label in labels_in(row.label) if isinstance(label, str))
    common = [label for label in sizes if sizes[label] >= _RARITY]
    rare = [label for label in sizes if sizes[label] < MIN_SHOTS and label not in task.declared]
    slips = [
        (label, meant)
        for label in rare
        for meant in common
        if sizes[meant] >= _RARITY * sizes[label] and _is_slip(label, meant)
    ]
    if slips:
        names = listed([f"{label!r} ({sizes[label]}) for {meant!r} ({sizes[meant]})" for label, meant in slips], 5)
        note(f"These labels may be misspelt: {names}. They are learned as rare classes of their own.")
    return [task.classes.index(label) for label, _ in slips]


def _is_slip(label: str, other: str) -> bool:
    """Labels that differ in a number, or by a whole prefix such as "ir", are meant to differ."""
    if abs(len(label) - len(other)) > 1 or re.findall(r"\d", label) != re.findall(r"\d", other):
        return False
    return bool(difflib.get_close_matches(label_key(label), [label_key(other)], cutoff=_LIKENESS))


def note_weaknesses(state: FittedState, runtime: Runtime) -> None:
    _note_unreadable(state, runtime)
    _note_conflicts(state.store, state.task.classes)
    _note_unused(state, runtime)
    if state.task.declared and not state.head.is_calibrated:
        note(
            "The confidences are not calibrated yet, so take them as a rough guide. Every class needs an example, and "
            f"most examples must be in classes that have {MIN_SHOTS}."
        )


def _note_unreadable(setup: Setup, runtime: Runtime) -> None:
    """Name each model whose vocabulary lacks most of what most of the examples say."""
    examples = setup.store.labelled.rows
    step = max(1, len(examples) // _TEXTS_TO_TRY)
    texts = [" ".join(row.key) for row in examples[::step]]
    for checkpoint in setup.featurizer.checkpoints:
        if 2 * sum(runtime.model(checkpoint).unknown_proportion(text) > 0.5 for text in texts) > len(texts):
            note(
                f"{checkpoint.name} cannot read most of the examples, since its vocabulary lacks their characters. "
                "Choose a model for their language, or set language."
            )


def _note_conflicts(store: ExampleStore, classes: Sequence[Label]) -> None:
    def votes(rivals: list[Row]) -> str:
        return ", ".join(f"{len(row.votes)} for {row.label!r}" for row in rivals)

    conflicts = [f"{rivals[0].text!r:.60} ({votes(rivals)})" for rivals in store.conflicts]
    if conflicts:
        note(f"The same text has conflicting labels, which count as votes: {listed(conflicts, 3, '; ')}.")
    losers = {label for row in store.rows if row.is_outvoted for label in labels_in(row.label)} - set(classes)
    if losers:
        note(f"These labels are always outvoted, so they are not classes: {listed(sorted(map(repr, losers)), 5)}.")


def _note_unused(state: FittedState, runtime: Runtime) -> None:
    """Tell of descriptions and unlabelled texts that were given in vain."""
    union = state.featurizer
    if drops_descriptions(union, runtime):
        note("The descriptions are not used, since with them the list of classes is too long for the prompt.")
    unlabelled = state.store.unlabelled
    if unlabelled.rows and state.task.kind.is_multilabel:
        note("With tags, no unlabelled text joins the fit. It is kept for suggestions.")
    elif unlabelled.rows and not len(state.head.pseudo_labels):
        note(why_none_joined(state.head, head_features(union, union.unpack(unlabelled.features), runtime)))


def gives_stored_values(setup: Setup, stored_scores: list[list[float]], runtime: Runtime) -> bool:
    """Load the models, and tell whether they still give the stored features and scores."""
    examples = setup.store.labelled
    # Up to format 4, a text's features were made with any escape that a CSV file had given it.
    plain = list(islice((place for place, row in enumerate(examples.rows) if not has_escape(row.text)), 2))
    texts = [examples.rows[place].key for place in plain]
    if not setup.featurizer.still_gives(examples.features[plain], texts, runtime):
        return False
    if not setup.task.class_texts:
        return True
    fresh = first_scores(setup, runtime)
    stored = torch.tensor(stored_scores)
    if fresh.shape != stored.shape:
        return False
    # A shift of all of one model's scores for a text changes no answer.
    shifts = (fresh - stored).view(-1, len(setup.task.classes))
    differences = (shifts - shifts.mean(dim=1, keepdim=True)).abs()
    return bool((differences <= 10 * tolerance(setup.featurizer.coarsest_dtype)).all())


def check_models(setup: Setup, stored_scores: list[list[float]], runtime: Runtime) -> None:
    """Raise a ``ValueError`` unless the models still give the stored values."""
    if not gives_stored_values(setup, stored_scores, runtime):
        raise ValueError(
            f"The model ({setup.featurizer.names}) has changed since this classifier was fitted: it no longer "
            "gives the stored values. Restore the model, or fit again."
        )
