"""Students of a preset."""

import tempfile
import time

from transformers import pipeline

from .data import (
    balanced_pool,
    draw_shots,
    task_score,
    unlabelled_texts,
)
from .harness import CLASSIFIER, benchmark, classifier_for


@benchmark(
    "data",
    model="balanced",
    tasks=["complaints", "counterfactual_en", "agnews", "clinc150"],
    student=None,
    seed=0,
    unlabelled=2000,
    test_rows=400,
    onnx=False,
    **CLASSIFIER,
)
def distil(args):
    """Distils a teacher that has 8 examples a class, and judges the student through transformers."""
    for task in args.tasks:
        pool, test = balanced_pool(args, task)
        train = draw_shots(pool, 8, args.seed)
        teacher, start = classifier_for(args, args.model).fit(train.text, train.label), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            result = teacher.distil(
                unlabelled_texts(args, task, args.unlabelled), folder, student=args.student, onnx=args.onnx
            )
            taken = time.perf_counter() - start
            predictions = pipeline("text-classification", folder, truncation=True)(test.text.tolist())
        scores = (
            task_score(task, test, own) for own in (teacher.predict(test.text), [own["label"] for own in predictions])
        )
        print("{}: the teacher {:.1f}, the student {:.1f}, after {:.0f} s".format(task, *scores, taken))
        print(result, flush=True)
