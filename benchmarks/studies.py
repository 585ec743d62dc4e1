"""Several variables, ordered scales, and the intervals of agreement and of weighted counts."""

import tempfile
from itertools import product

import numpy as np
import pandas as pd
from openprompt_lleinc import CodebookClassifier
from sklearn.metrics import cohen_kappa_score

from .data import load_codebook, load_rows, natural_pool, texts_of
from .harness import CLASSIFIER, benchmark, classifier_for, model_choice, seconds
from .internals import remembering

ORDERED_TASKS = ["patient_sentiment", "teacher_uptake", "earnings_tone", "essay_scores"]
EARNINGS_SCALES = ["clear", "assertive", "cautious", "optimistic", "specific", "relevant"]


@benchmark(
    "data",
    model="fast",
    tasks=ORDERED_TASKS,
    described=False,
    labels=[32, 128],
    draws=10,
    first_seed=100,
    random_rows=256,
    least_in_class=1,
    test_rows=270,
    **CLASSIFIER,
)
def scales(args):
    """Weighted kappa and accuracy from random examples, with and without the order of the classes."""
    records = []
    with remembering():
        for task, count in product(args.tasks, args.labels):
            codebook = load_codebook(args, task)
            levels = list(codebook["descriptions"])
            pool, test = natural_pool(args, task)
            question = codebook["question"] if args.described else None
            for seed, order in product(range(args.first_seed, args.first_seed + args.draws), (None, levels)):
                train = pool[pool.is_random].sample(count, random_state=seed)
                classifier = classifier_for(args, args.model, question=question, order=order)
                classifier.fit(texts_of(train), train.label, classes=codebook["descriptions"] if question else None)
                predictions = classifier.predict(texts_of(test))
                weighting = {"labels": levels, "weights": "quadratic", "sample_weight": test.weight}
                kappa = cohen_kappa_score(test.label, predictions, **weighting)
                records.append((task, count, bool(order), kappa, test.weight @ (test.label == predictions)))
    table = pd.DataFrame(records, columns=["task", "labels", "ordered", "weighted kappa", "accuracy"])
    means = 100 * table.groupby(["labels", "task", "ordered"]).mean().unstack()
    print(means.round(1).to_string(), means.groupby("labels").mean().round(1).to_string(), sep="\n\n")


def holds(low, truth, high):
    return (low - 1e-9 <= truth) & (truth <= high + 1e-9)


def example_classifier(args, task):
    """It has 64 random examples, and any order of its task. The second result is the test rows."""
    codebook = load_codebook(args, task)
    train = load_rows(args, task, dtype=False).head(64)
    classifier = classifier_for(
        args, args.model, order=list(codebook["descriptions"]) if codebook.get("ordered") else None
    )
    classifier.fit(texts_of(train), train.label.tolist())
    return classifier, load_rows(args, task, "test", dtype=False).drop_duplicates("text").head(args.test_rows)


INTERVAL_FLAGS = {
    "model": "fast",
    "tasks": ["complaints", "counterfactual_en", "unfair_terms", "code_review", "patient_sentiment"],
    "draws": 100,
    "test_rows": 800,
    **CLASSIFIER,
}


@benchmark("data", labels=[30, 100], **INTERVAL_FLAGS)
def agreement(args):
    """How often the intervals from a random sample hold the figures of all the test rows."""
    records = []
    with remembering():
        for task in args.tasks:
            classifier, rows = example_classifier(args, task)
            truth = classifier.evaluate(rows.text, rows.label).figures
            for count, seed in product(args.labels, range(args.draws)):
                sample = rows.sample(count, random_state=seed)
                for name, figure in classifier.evaluate(sample.text, sample.label).figures.items():
                    if not np.isnan(figure.low):
                        held = holds(figure.low, truth[name].value, figure.high)
                        records.append((task, count, name, 100 * held, 100 * (figure.high - figure.low)))
    table = pd.DataFrame(records, columns=["task", "rows", "figure", "held", "width"])
    means = table.groupby(["rows", "task", "figure"]).mean().unstack()
    print(means.round(1).to_string(), means.groupby("rows").mean().round(1).to_string(), sep="\n\n")


@benchmark("data", labels=[60, 200], **INTERVAL_FLAGS)
def weighted(args):
    """How often the intervals of weighted shares, means and differences hold.

    The groups are the shorter and the longer texts. The weights are log-normal, and twice as large for one class.
    """
    records = []
    with remembering():
        for task in args.tasks:
            classifier, rows = example_classifier(args, task)
            rows = rows[rows.label.isin(classifier.classes_)]
            lengths = rows.text.str.len()
            groups = np.where(lengths > lengths.median(), "long", "short")
            is_favoured = rows.label == rows.label.value_counts().index[1]
            weights = np.random.default_rng(0).lognormal(sigma=0.7, size=len(rows)) * (1 + is_favoured)
            counting = {"by": groups, "weights": weights, "versus": "short"}
            truth = classifier.count(rows.text, rows.text, rows.label, **counting)
            for count, seed in product(args.labels, range(args.draws)):
                sample = rows.sample(count, random_state=seed)
                try:
                    found = classifier.count(rows.text, sample.text, sample.label, **counting)
                except ValueError:  # A random sample is now and then taken for one that is not.
                    continue
                found = found.rename(columns={"low": "share_low", "high": "share_high"})
                for name in found.columns.intersection(["share", "difference", "mean", "mean_difference"]):
                    held = holds(found[f"{name}_low"], truth[name], found[f"{name}_high"])[truth[name].notna()]
                    records.append((task, count, name, 100 * held.mean()))
    table = pd.DataFrame(records, columns=["task", "rows", "figure", "held"])
    means = table.groupby(["rows", "task", "figure"]).held.mean().unstack()
    print(means.round(1).to_string(), means.groupby("rows").mean().round(1).to_string(), sep="\n\n")


@benchmark("calls", model="fast", rows=200)
def variables(args):
    """The time to predict six scales of answers on earnings calls: one alone, all together, and all apart."""
    table = pd.read_csv(args.calls).sample(frac=1, random_state=0)
    train, texts = table[:64], table.answer[64 : 64 + args.rows]
    codebook = pd.DataFrame(product(EARNINGS_SCALES, "012"), columns=["variable", "label"]).assign(kind="ordinal")
    with tempfile.TemporaryDirectory() as folder:
        CodebookClassifier(codebook, **model_choice(args.model), progress=False).fit(train.answer, train).save(folder)
        study = CodebookClassifier.load(folder)
    apart = pd.DataFrame({name: study[name].set_params(progress=False).predict(texts) for name in study}, texts.index)
    print(f"The same predictions: {(study.predict(texts) == apart).mean(axis=None):.1%}")
    times = [[seconds(own.predict, texts) for own in (study, *map(study.__getitem__, study))] for _ in range(3)]
    together, *alone = np.median(times, axis=0)
    print(f"Together {together:.1f} s, which is {together / np.mean(alone):.2f} times one; apart {sum(alone):.1f} s")
