"""The classifier's speed and memory, on Linux. Run nothing else meanwhile."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from openprompt_lleinc import LLEINC, PromptClassifier
from openprompt_lleinc.cli import app
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.targets import one_hot
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.neighbors import KNeighborsClassifier

from .data import SHOT_TASKS, SHOTS, balanced_pool, draw_shots, load_codebook, task_score, texts_of
from .harness import CLASSIFIER, MINILM, MPNET, PRESETS, benchmark, classifier_for, model_choice, seconds, without_cache

BARE_SCRIPT = """
from transformers import AutoModel, AutoTokenizer
name = "sentence-transformers/all-MiniLM-L6-v2"
AutoModel.from_pretrained(name)(**AutoTokenizer.from_pretrained(name)(input(), return_tensors="pt"))
"""


@benchmark("data", test_rows=200, models=PRESETS, tasks=SHOT_TASKS, shots=None, described=False, **CLASSIFIER)
def throughput(args):
    """Texts a second on one draw, with the models loaded and nothing cached."""
    for task, model in product(args.tasks, args.models):
        pool, test = balanced_pool(args, task)
        texts = texts_of(test)
        codebook = load_codebook(args, task) if args.described else {}
        for shots in args.shots or [SHOTS[task]]:
            train = draw_shots(pool, shots, 0)
            classifier = classifier_for(args, model, question=codebook.get("question"))
            classifier.fit(texts_of(train), train.label, classes=codebook.get("descriptions"))
            classifier = without_cache(classifier)
            rate = len(texts) / seconds(classifier.predict, texts)
            print(f"{model} on {task} at {shots} shots: {rate:.1f} texts a second", flush=True)


@benchmark("data", test_rows=100, models=["balanced", "fast"], tasks=["complaints", "sst2"], dtypes=["float32", "int8"])
def precisions(args):
    """Each precision's texts a second and score, and the share of its predictions that the first one makes too."""
    for model, task in product(args.models, args.tasks):
        pool, test = balanced_pool(args, task)
        train = draw_shots(pool, SHOTS[task], 0)
        predictions = {}
        for dtype in args.dtypes:
            classifier = PromptClassifier(**model_choice(model), dtype=dtype, progress=False)
            classifier.fit(texts_of(train), train.label)
            start = time.perf_counter()
            predictions[dtype] = classifier.predict(texts_of(test))
            rate = len(test) / (time.perf_counter() - start)
            score = task_score(task, test, predictions[dtype])
            same = np.mean(predictions[dtype] == predictions[args.dtypes[0]])
            print(f"{model} on {task} in {dtype}: {rate:.1f} texts a second, {score:.1f}, {same:.0%} alike", flush=True)


@benchmark("data", test_rows=400, models=["best", "balanced", "fast"], **CLASSIFIER)
def single(args):
    """One short text at a time, with the models loaded; and a whole command on one row."""
    pool, test = balanced_pool(args, "complaints")
    train = draw_shots(pool, 8, 0)
    with tempfile.TemporaryDirectory() as folder:
        for model in args.models:
            classifier_for(args, model).fit(train.text, train.label).save(folder)
            classifier = PromptClassifier.load(folder)
            times = [seconds(classifier.predict, [text]) for text in test.text[:15]]
            print(f"One text alone with {model}: {1000 * np.median(times):.0f} ms")
        commands = [["-m", "openprompt_lleinc", "predict", folder, "-"], ["-c", BARE_SCRIPT]]
        run = partial(subprocess.run, input=b"It broke.", capture_output=True, check=True)
        ours, bare = np.median([[seconds(run, [sys.executable, *own]) for own in commands] for _ in range(3)], axis=0)
    print(f"lleinc predict on one row with {model}: {ours:.1f} s, {ours / bare:.2f} times a bare transformers script")


@benchmark("data", test_rows=400, model=MPNET, **CLASSIFIER)
def lengths(args):
    """The time to find a query in ever longer texts."""
    train, words = (
        draw_shots(balanced_pool(args, "banking77")[0], 8, 0),
        " ".join(balanced_pool(args, "sst2")[1].text).split(),
    )
    with tempfile.TemporaryDirectory() as folder:
        classifier_for(args, args.model).fit(train.text, train.label).save(folder)
        classifier = PromptClassifier.load(folder).set_params(progress=False)
    for count in (750, 1500, 3000):
        print(f"A text of {count} words: {seconds(classifier.predict, [' '.join(words[:count])]):.1f} s")


@benchmark("data", test_rows=400, model="balanced")
def memory(args):
    """The peak memory with a codebook, and so with all of a preset's models, for 8 shots and 64 texts."""
    codebook = load_codebook(args, "complaints")
    _, peak = alone(_fit_and_predict, args.model, codebook, *balanced_pool(args, "complaints"))
    print(f"The peak memory of {args.model}: {peak:.1f} GB")


def _fit_and_predict(model, codebook, pool, test):
    train = draw_shots(pool, 8, 0)
    classifier = PromptClassifier(**model_choice(model), question=codebook["question"], progress=False)
    classifier.fit(train.text, train.label, classes=codebook["descriptions"]).predict(test.text[:64])


@benchmark("data", test_rows=400, model="balanced", tasks=["sst2", "agnews", "trec"], **CLASSIFIER)
def early(args):
    """How many times as fast early predictions are at 16 shots. `accuracy presets` gives what they cost."""
    for task in args.tasks:
        pool, test = balanced_pool(args, task)
        train = draw_shots(pool, 16, 0)
        classifier = without_cache(classifier_for(args, args.model).fit(train.text, train.label))
        whole, quick = (seconds(classifier.set_params(early=on).predict, test.text[:64]) for on in (False, True))
        print(f"Early predictions on {task}: {whole / quick:.2f}")


def clusters(classes, *counts):
    random = np.random.default_rng(0)
    centres = 0.3 * random.standard_normal((classes, 1024), dtype=np.float32)
    labels = [np.arange(count) % classes for count in counts]
    return [(centres[own] + random.standard_normal((len(own), 1024), dtype=np.float32), own) for own in labels]


@benchmark()
def estimator(args):
    """LLEINC against scikit-learn's locally linear embedding, on random clusters."""
    (X, y), (queries, _) = clusters(66, 66 * 16, 10_000)

    def scikit_learn():
        embedding = LocallyLinearEmbedding(n_neighbors=15, n_components=65)
        KNeighborsClassifier(15, metric="cosine").fit(embedding.fit_transform(X), y).predict(
            embedding.transform(queries)
        )

    ours = (lambda model=model: model.fit(X, y).predict(queries) for model in (LLEINC(), LLEINC(15, 65, 15, 15)))
    contenders = [scikit_learn, *ours]
    theirs, default, paper = np.median([[seconds(each) for each in contenders] for _ in range(5)], axis=0)
    print(f"LLEINC against scikit-learn's {theirs:.1f} s: {theirs / default:.1f}; as published, {theirs / paper:.1f}")


def alone(function, *given):
    """A function's result in a new process, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *given).result()


def _with_peak(function, *given):
    result = function(*given)
    # Unlike getrusage, this does not count what the parent held when it started the process.
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return result, int(line.split()[1]) * 1024 / 1e9


def _command(name, folder, *flags):
    command = [name, f"{folder}/saved", f"{folder}/in.csv", "--out", f"{folder}/{name}.csv", *flags]
    PromptClassifier.load(f"{folder}/saved")  # so that the time leaves out the imports and the model
    return seconds(lambda: app(command, standalone_mode=False))


def repeated(table, count):
    """So many rows, drawn again and again. Each text ends in its own number, so that all must be encoded."""
    table = table.sample(count, replace=True, random_state=0, ignore_index=True)
    table["text"] += " " + table.index.astype(str)
    return table


@benchmark("data", test_rows=400, rows=100_000, dtype=None)
def counting(args):
    """The time and memory of count beside those of predict, on a large file with the fast preset."""
    pool, _ = balanced_pool(args, "clinc150")
    names = sorted(set(pool.label))[:10]
    train = draw_shots(pool[pool.label.isin(names)], 4, 0)
    table = pd.read_json(args.data / "clinc150/test.jsonl", lines=True).query("label in @names")
    table = repeated(table, args.rows)
    with tempfile.TemporaryDirectory() as folder:
        classifier = PromptClassifier(preset="fast", dtype=args.dtype, progress=False)
        classifier.fit(train.text, train.label).save(f"{folder}/saved")
        table[["text"]].to_csv(f"{folder}/in.csv", index=False)
        table.head(100).to_csv(f"{folder}/sample.csv", index=False)
        for name, flags in (("predict", []), ("count", ["--sample", f"{folder}/sample.csv"])):
            print(
                "{} on {:,} rows: {:.0f} s, {:.2f} GB".format(name, args.rows, *alone(_command, name, folder, *flags))
            )


def _fit_command(folder):
    command = ["fit", f"{folder}/train.csv", "--out", f"{folder}/saved", "--model", MINILM]
    return seconds(lambda: app(command, standalone_mode=False))


@benchmark("data", test_rows=400, examples=20_000, rows=100_000)
def scale(args):
    """The commands on 150 classes and a large file, with all-MiniLM-L6-v2."""
    pool, test = balanced_pool(args, "clinc150")
    with tempfile.TemporaryDirectory() as folder:
        repeated(pool, args.examples).to_csv(f"{folder}/train.csv", index=False)
        repeated(test, args.rows).to_csv(f"{folder}/in.csv", index=False)
        print("fit on {:,} examples: {:.0f} s, {:.2f} GB".format(args.examples, *alone(_fit_command, folder)))
        print("predict on {:,} rows: {:.0f} s, {:.2f} GB".format(args.rows, *alone(_command, "predict", folder)))
        predictions = pd.read_csv(f"{folder}/predict.csv")
    accuracy = (predictions.label == predictions.prediction).mean()
    print(f"{len(predictions):,} rows got a prediction, and {accuracy:.0%} of those are right")


def _fit_many(count):
    ((X, y),) = clusters(150, count)
    return seconds(lambda: LLEINC().fit(X, y).predict_proba(X[:1]))


def _fit_many_views(count):
    """What the default preset does with its states: three views of flan-t5-large and one of the sentence encoder."""
    labels = torch.arange(count) % 150
    views = [torch.randn(count, width).add_(0.1 * torch.randn(150, width)[labels]) for width in [1024] * 3 + [768]]
    return seconds(lambda: fit_head(Examples.of(Features.of(views), one_hot(labels)), HeadSettings()))


@benchmark(examples=20_000)
def examples(args):
    """The time and memory of a fit to many encoded examples."""
    for name, fit in (("one view", _fit_many), ("the default preset's views", _fit_many_views)):
        print(
            "{:,} examples of 150 classes, from {}: {:.0f} s, {:.1f} GB".format(
                args.examples, name, *alone(fit, args.examples)
            )
        )
