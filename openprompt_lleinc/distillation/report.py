"""The record of how well a student follows its teacher, and the model card that tells of it."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from ..pipeline.state import FittedState
from ..tables.values import Label


class ClassAgreement(NamedTuple):
    """Of the held-out ``texts`` that the teacher gives a class, the share that the student gives it too."""

    texts: int
    agreement: float | None

    @property
    def percentage(self) -> str:
        return "" if self.agreement is None else f"{self.agreement:.0%}"


class Export(NamedTuple):
    """How often an ONNX file gives the student's own answer, and how many texts it answers in a second."""

    agreement: float
    speed: float


@dataclass(frozen=True)
class Distillation:
    """What :meth:`PromptClassifier.distil` measured. Shares run from 0 to 1. It prints as a summary.

    Attributes:
        agreement: The share of the ``held_out`` texts on which the student gives its teacher's answer.
        by_class: Each class's ``texts`` and ``agreement``, which is ``None`` without any.
        lengths: The characters in the shortest and in the longest held-out text.
        trained_on: The number of texts and examples that the student learned from.
        teacher_speed, student_speed: Texts a second on this machine, in batches.
        exports: The ``agreement`` with the student and the ``speed`` of each ONNX file, by its path in the folder.
    """

    agreement: float
    by_class: dict[Label, ClassAgreement]
    held_out: int
    trained_on: int
    teacher_speed: float
    student_speed: float
    exports: dict[str, Export]
    lengths: tuple[int, int]

    def __str__(self) -> str:
        shortest, longest = self.lengths
        exports = (
            f"{name} gives the student's answer on {export.agreement:.1%} of the texts, at {export.speed:.0f} a second."
            for name, export in self.exports.items()
        )
        return "\n".join(
            [
                f"The student learned from {self.trained_on} texts. It agrees with its teacher on "
                f"{self.agreement:.1%} of {self.held_out} others.",
                f"Those have {shortest} to {longest} characters. On longer texts it may do far worse.",
                f"It answers {self.student_speed:.0f} texts a second, and its teacher {self.teacher_speed:.0f}.",
                *exports,
            ]
        )


_CARD = """---
library_name: transformers
pipeline_tag: text-classification
base_model: {base_model}
license: {licence}
---

# A text classifier

This model is {student}, trained by openprompt_lleinc {version} to give the answers of a few-shot classifier. That
teacher read the texts with {teacher}. The licences of those models apply. This folder holds no training text.

```python
from transformers import pipeline

classify = pipeline("text-classification", model="FOLDER", truncation=True{tags})
classify({example})
```

{meaning} Like its teacher's answers, the scores may favour rare classes, so with uneven classes they are not
probabilities.{joining}

## How well it follows its teacher

Agreement is not accuracy, since the teacher makes mistakes too. The speeds are those of the machine that trained it.

{summary}

For each class, these are the held-out texts that the teacher gave it, and the share that this model gave it too:

{classes}

## Limits

It reads only the first {length} tokens of a text. It answers for every text, even one that belongs to no class.
"""
_CLASS_USAGE = {"tags": "", "meaning": "The highest score is the answer."}
_TAG_USAGE = {"tags": ", top_k=None", "meaning": "A text has each tag whose score is 0.5 or more."}


def model_card(
    result: Distillation, student: str, licence: str | list[str], length: int, teacher: FittedState, columns: int
) -> str:
    """The classes' names are in a code block, where they stay text."""
    has_pairs = teacher.featurizer.has_pairs
    usage = _TAG_USAGE if teacher.task.kind.is_multilabel else _CLASS_USAGE
    classes = [
        f"{json.dumps(name, ensure_ascii=False)}: {figures.texts}, {figures.percentage}".rstrip(", ")
        for name, figures in result.by_class.items()
    ]
    return _CARD.format(
        base_model=json.dumps(_without_path(student)),
        licence=json.dumps(licence, default=str),
        student=_without_path(student),
        teacher=" and ".join(_without_path(checkpoint.name) for checkpoint in teacher.featurizer.checkpoints),
        version=__version__,
        example='{"text": "One text.", "text_pair": "Another."}' if has_pairs else '"Some text."',
        joining=f" A text joins the teacher's {columns} columns in their order, with line breaks."
        if columns > 1
        else "",
        summary=result,
        classes=textwrap.indent("\n".join(classes), "    "),
        length=length,
        **usage,
    )


def _without_path(model: str) -> str:
    return Path(model).name if Path(model).expanduser().is_dir() else model
