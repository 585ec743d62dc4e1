"""Having a fitted classifier teach a student, and checking what it has learned."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor

from ..featurizers.base import Parts
from ..featurizers.presets import STUDENT_LICENCES, student_for
from ..files import check_new_folder, creating_folder, scratch_folder, write_text
from ..messages import note
from ..pipeline.cascade import Cascade
from ..pipeline.near_copies import copy_groups
from ..pipeline.state import FittedState
from . import onnx
from .report import ClassAgreement, Distillation, Export, model_card
from .student import Student
from .training import train

FEWEST_TEXTS = 20
ENOUGH_TEXTS = 1000
ENOUGH_A_CLASS = 10
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 1000
# Each is timed on so many texts, which take it a few seconds.
_TEACHERS_SAMPLE = 32
_STUDENTS_SAMPLE = 500
_LOW_AGREEMENT = 0.8
# An export is kept if it gives the student's answer this often, and its probabilities move this little on average.
EXPORT_AGREEMENT = 0.98
EXPORT_DRIFT = 0.02


def distil(
    teacher: Cascade, texts: Sequence[Parts], folder: Path, name: str | None, to_onnx: bool, joined_columns: int
) -> Distillation:
    """All that can be refused is checked before the teacher's long work begins.

    A text was made of ``joined_columns`` columns of a table, which the model card tells.
    """
    state = teacher.state
    runtime = teacher.runtime
    featurizer = state.featurizer
    chosen = state.task.kind.preferred
    check_new_folder(folder)
    if runtime.cache and Path(runtime.cache).expanduser().resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"The cache cannot be within the student's folder {folder}. Put it elsewhere.")
    if to_onnx:
        onnx.require_onnx()
    examples = [row.key for row in state.store.labelled.rows]
    held_out, further = _split(texts, examples, len(state.task.classes))
    unlabelled = [*held_out, *further]
    teachers_unlabelled = [row.key for row in state.store.unlabelled.rows]
    name = name or student_for(state.arguments.language, examples, teachers_unlabelled, further)
    length = featurizer.max_length * featurizer.windows(runtime).most
    student = Student.load(name, state.task.classes, state.task.kind, length, featurizer.device(runtime))
    rows = student.tokenized([*examples, *further])
    length = student.tokenizer.model_max_length
    long = sum(len(row["input_ids"]) >= length for row in rows)
    if long:
        note(f"The student reads only the first {length} tokens of a text, and {long} of its texts fill those.")

    states = scratch_folder(folder)
    taught = _preferences(teacher, runtime.cache or states, unlabelled)
    answers = chosen(taught)
    targets = state.head.labelled.targets
    is_taught = targets.any(dim=0) | answers[len(held_out) :].any(dim=0)
    unseen = ", ".join(map(repr, compress(state.task.classes, ~is_taught)))
    if unseen:
        note(f"No example and no text has the class {unseen:.200}, so the student cannot learn it.")
    if not state.head.is_calibrated:  # Such probabilities may be so even that they teach next to nothing.
        taught = (taught + answers) / 2
    train(student, rows, torch.cat([targets, taught[len(held_out) :]]), runtime.progress)
    wanted = answers[: len(held_out)]
    given = chosen(student.probabilities(held_out))
    by_class = {
        state.task.classes[column]: _class_agreement(wanted[:, column], given[:, column])
        for column in state.task.table_order
    }
    sample = unlabelled[:_STUDENTS_SAMPLE]
    _, teacher_speed = _timed(partial(_preferences, teacher, None), sample[:_TEACHERS_SAMPLE])
    expected, student_speed = _timed(student.probabilities, sample)
    lengths = [sum(map(len, text)) for text in held_out]
    with creating_folder(folder) as draft:
        try:
            student.save(draft)
        except Exception as error:  # safetensors and tokenizers raise errors of their own, which name no file.
            raise OSError(f"The student could not be written to {folder}: {error}") from error
        exports = _exports(state, student, sample, expected, draft) if to_onnx else {}
        result = Distillation(
            agreement=_agreement(wanted, given),
            by_class=by_class,
            held_out=len(held_out),
            trained_on=len(rows),
            teacher_speed=teacher_speed,
            student_speed=student_speed,
            exports=exports,
            lengths=(min(lengths), max(lengths)),
        )
        licence = STUDENT_LICENCES.get(name) or student.licence
        write_text(draft / "README.md", model_card(result, name, licence, length, state, joined_columns))
    shutil.rmtree(states, ignore_errors=True)
    if result.agreement < _LOW_AGREEMENT:
        note("The student often disagrees with its teacher. Give it more texts, or choose a larger student.")
    if state.arguments.has_llm:
        note("The teacher's speed leaves out the time that its large model takes.")
    note("The student never answers 'unsure': any threshold, precision or max_novelty does not carry over.")
    return result


def _preferences(teacher: Cascade, cache: str | Path | None, texts: Sequence[Parts]) -> Tensor:
    """What chooses the teacher's answers. A student learns it, since a standard model gives its top score."""
    return replace(teacher, runtime=replace(teacher.runtime, cache=cache)).collect(texts).preferences


def _split(texts: Sequence[Parts], examples: list[Parts], classes: int) -> tuple[list[Parts], list[Parts]]:
    """Some random texts to hold out, and the rest. A held-out text has no near copy that the student learns from."""
    new = sorted(set(texts) - set(examples))
    if len(new) < FEWEST_TEXTS:
        raise ValueError(
            f"There are only {len(new)} different texts besides the examples, and a student needs {FEWEST_TEXTS} at "
            f"the very least. Give it {ENOUGH_TEXTS} or more."
        )
    enough = max(ENOUGH_TEXTS, ENOUGH_A_CLASS * classes)
    if len(new) < enough:
        note(f"{len(new)} different texts are few for a student. It follows its teacher better from {enough} or more.")
    new = [new[index] for index in torch.randperm(len(new), generator=torch.Generator().manual_seed(0))]
    groups = copy_groups([*new, *examples]).tolist()
    wanted = min(_MOST_HELD_OUT, int(_HELD_OUT_SHARE * len(new)))
    sizes = torch.tensor(groups).bincount()
    known = set(groups[len(new) :])
    chosen: set[int] = set()
    count = 0
    for group in dict.fromkeys(groups[: len(new)]):
        if group not in known and count + sizes[group] <= wanted:
            chosen.add(group)
            count += int(sizes[group])
    is_held = [group in chosen for group in groups[: len(new)]]
    if not chosen:
        note("The texts are all near copies of each other, so the agreement will be lower on new texts.")
        is_held = [index < wanted for index in range(len(new))]
    return list(compress(new, is_held)), [text for text, held in zip(new, is_held) if not held]


def _class_agreement(is_wanted: Tensor, is_given: Tensor) -> ClassAgreement:
    return ClassAgreement(int(is_wanted.sum()), float(is_given[is_wanted].double().mean()) if is_wanted.any() else None)


def _agreement(first: Tensor, second: Tensor) -> float:
    return float((first == second).all(dim=1).double().mean())


def _timed(answer: Callable[[Sequence[Parts]], Tensor], texts: Sequence[Parts]) -> tuple[Tensor, float]:
    """The answers, and how many came in a second."""
    answer(texts[:1])  # The first call may have weights to read in.
    start = time.perf_counter()
    found = answer(texts)
    return found, len(texts) / (time.perf_counter() - start)


def _exports(
    state: FittedState, student: Student, texts: list[Parts], expected: Tensor, draft: Path
) -> dict[str, Export]:
    """The ONNX files that answer as the student does. A failure here must not cost the student."""
    kept = {}
    try:
        for path in onnx.export(student, draft / "onnx", state.featurizer.has_pairs):
            found, speed = _timed(partial(student.probabilities, read=onnx.reader_of(path)), texts)
            name = path.relative_to(draft).as_posix()
            agreement = _agreement(student.kind.preferred(expected), student.kind.preferred(found))
            drift = float((found - expected).abs().amax(dim=1).mean())
            if agreement >= EXPORT_AGREEMENT and drift <= EXPORT_DRIFT:
                kept[name] = Export(agreement, speed)
            else:
                path.unlink()
                note(
                    f"{name} was not kept. It gave the student's answer on {agreement:.1%} of {len(texts)} texts, and "
                    f"moved their probabilities by {drift:.3f} on average."
                )
    except Exception as error:  # The exporter and the runtime share no narrower class of errors.
        shutil.rmtree(draft / "onnx", ignore_errors=True)
        note(f"The student is saved without ONNX files, since the export failed: {str(error).strip():.300}")
        return {}
    return kept
