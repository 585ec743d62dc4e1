"""Labelling with the classifier's help: its confidences, suggestions, audits, searches and response times."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pexpect
from openprompt_lleinc.evaluation.prevalence import most_remaining
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.class_weight import compute_sample_weight

from .data import balanced_pool, draw_shots, load_codebook, load_rows
from .harness import CLASSIFIER, MPNET, PRESETS, benchmark, classifier_for, seconds
from .internals import remembering

NO_CURSOR_REPORTS = {"PROMPT_TOOLKIT_NO_CPR": "1", "TERM": "xterm"}
WANTED = "included"
BATCH = 20
SAMPLE_OF_REST = 200
SMOOTHING = 3.822  # This is ASReview's setting for naive Bayes.


def calibration_error(confidence, right, bins=10):
    """The gap between confidence and accuracy in equal-width bins, weighted by the bins' sizes."""
    index = np.minimum(confidence * bins, bins - 1).astype(int)
    return np.abs(np.bincount(index, confidence - right)).sum() / len(right)


def calibration(classifier, pool, test, seed):
    train = draw_shots(pool, 16, seed)
    figures = {"held-out estimate": 100 * classifier.fit(train.text, train.label).estimate_.overall.accuracy}
    for early, name in ((False, "ECE without early answers"), (True, "ECE")):
        probabilities = classifier.set_params(early=early).predict_proba(test.text)
        right = classifier.classes_[probabilities.argmax(axis=1)] == test.label.to_numpy()
        figures[name] = calibration_error(probabilities.max(axis=1), right)
    return {**figures, "test": 100 * right.mean()}


def suggestions(classifier, pool, test, seed):
    """From 4 shots, label as many rows again in two rounds: the suggested ones, or random ones."""
    train = draw_shots(pool, 4, seed)
    rest = pool.drop(train.index)
    at_random = pd.concat([train, rest.sample(len(train), random_state=seed)])
    random_score = classifier.fit(at_random.text, at_random.label).score(test.text, test.label)
    classifier.fit(train.text, train.label)
    for _ in range(2):
        chosen = rest[rest.text.isin(classifier.suggest(rest.text, len(train) // 2))]
        classifier.add(chosen.text, chosen.label)
    return {"random": 100 * random_score, "suggested": 100 * classifier.score(test.text, test.label)}


def audit(classifier, pool, seed):
    """The share of flipped labels in the first fifth of the audit."""
    train, random = draw_shots(pool, 16, seed).reset_index(drop=True), np.random.default_rng(seed)
    flipped = random.choice(len(train), round(len(train) / 10), replace=False)
    for row in flipped:
        train.loc[row, "label"] = random.choice(sorted(set(pool.label) - {train.label[row]}))
    first = classifier.fit(train.text, train.label).audit().head(round(len(train) / 5))
    return train.text[flipped].isin(first.text).mean()


@benchmark(
    "data", model="balanced", tasks=["sst2", "agnews", "trec", "banking77"], draws=5, test_rows=400, **CLASSIFIER
)
def quality(args):
    """The calibration error, the gain from suggested rows, and the flipped labels that an audit finds."""
    classifier = classifier_for(args, args.model)
    results = {}
    for task in args.tasks:
        given = classifier, *balanced_pool(args, task)
        with remembering():
            rows = [{**calibration(*given, seed), **suggestions(*given, seed)} for seed in range(args.draws)]
        results[task] = pd.DataFrame(rows).mean()
        print(task, results[task].round(3).to_dict(), flush=True)
    print("mean", pd.DataFrame(results).mean(axis=1).round(3).to_dict())
    found = np.mean([audit(classifier, balanced_pool(args, "agnews")[0], seed) for seed in range(args.draws)])
    print(f"Flipped AG News labels in the first fifth of the audit: {found:.0%}")


def ours(classifier, rows, classes):
    positions = {text: position for position, text in enumerate(rows.text)}

    def choose(labelled):
        classifier.fit(rows.text[labelled], rows.label[labelled], classes=classes)
        return [positions[text] for text in classifier.suggest(rows.text, BATCH, find=WANTED)]

    return choose


def naive_bayes(rows):
    """It needs both classes, so until it has them it takes the texts that are most like the relevant ones."""
    vectors = TfidfVectorizer(stop_words="english").fit_transform(rows.text)

    def choose(labelled):
        is_wanted = rows.label[labelled] == WANTED
        if is_wanted.all():
            scores = (vectors @ vectors[labelled].T).toarray().mean(axis=1)
        else:
            weights = compute_sample_weight("balanced", is_wanted)
            scores = (
                MultinomialNB(alpha=SMOOTHING).fit(vectors[labelled], is_wanted, weights).predict_proba(vectors)[:, 1]
            )
        scores[labelled] = -1
        return np.argsort(-scores)[:BATCH].tolist()

    return choose


def search_figures(choose, rows, first):
    """The share of the relevant rows that have been found after so many labels, and how the bound on the rest does."""
    labelled = [first]
    budget = len(rows) // 4
    while len(labelled) < budget:
        labelled += choose(labelled)
    is_wanted = (rows.label == WANTED).to_numpy()
    found = {
        f"{count} labels": 100 * is_wanted[labelled[:count]].sum() / is_wanted.sum() for count in (100, 300, budget)
    }
    rest = np.delete(is_wanted, labelled[:budget])
    hits = np.random.default_rng(first).hypergeometric(rest.sum(), (~rest).sum(), SAMPLE_OF_REST, size=200)
    bound_by_hits = {count: most_remaining(len(rest), SAMPLE_OF_REST, count) for count in set(hits)}
    bounds = np.array([bound_by_hits[count] for count in hits])
    missed = rest.sum() - hits
    return found | {"missed": missed.mean(), "bound": bounds.mean(), "bound holds": 100 * (missed <= bounds).mean()}


@benchmark("data", model="fast", draws=10, **CLASSIFIER)
def search(args):
    """A search for the relevant papers of a screening job, from one of them, beside TF-IDF with naive Bayes."""
    splits = [load_rows(args, "abstract_screening", split) for split in ("train", "test")]
    rows = pd.concat(splits).drop_duplicates("text").reset_index(drop=True)
    descriptions = load_codebook(args, "abstract_screening")["descriptions"]
    classifier = classifier_for(args, args.model)
    methods = {
        "names": ours(classifier, rows, list(descriptions)),
        "descriptions": ours(classifier, rows, descriptions),
        "naive Bayes": naive_bayes(rows),
    }
    firsts = rows.index[rows.label == WANTED][: args.draws]
    with remembering():
        for name, choose in methods.items():
            figures = pd.DataFrame(search_figures(choose, rows, first) for first in firsts)
            print(name, figures.mean().round(1).to_dict(), "worst run:", round(figures.iloc[:, 2].min(), 1), flush=True)


@benchmark("data", models=PRESETS, test_rows=400, **CLASSIFIER)
def adding(args):
    """The time to add an example, and that of lleinc --help."""
    pool, test = balanced_pool(args, "banking77")
    train, unseen = draw_shots(pool, 8, 0), test.tail(5)
    for model in args.models:
        classifier = classifier_for(args, model).fit(train.text, train.label)
        # A number from the clock makes each text new to the cache.
        texts = [f"{text} {time.time_ns() % 10**6}" for text in unseen.text]
        added = [seconds(classifier.add, [text], [label]) for text, label in zip(texts, unseen.label)]
        print(f"Adding an example to 77 classes at 8 shots, {model}: {np.median(added):.2f} s, the median of five")
    command = [Path(sys.executable).with_name("lleinc"), "--help"]
    helped = [seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(5)]
    print(f"lleinc --help: {np.median(helped):.2f} s, the median of five")


@benchmark("data", models=[MPNET, "balanced"], test_rows=400, **CLASSIFIER)
def waits(args):
    """The wait from a key to the next text in a real terminal, for someone who answers once a second."""
    pool, test = balanced_pool(args, "banking77")
    train = draw_shots(pool, 8, 0)
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            classifier_for(args, name).fit(train.text, train.label).save(folder)
            test[["text"]].to_csv(f"{folder}/in.csv", index=False)
            command = ["-m", "openprompt_lleinc", "label", ".", "in.csv", "--into", "out.csv"]
            with pexpect.spawn(sys.executable, command, 300, cwd=folder, env=os.environ | NO_CURSOR_REPORTS) as child:
                child.delaybeforesend = None
                times = []
                for _ in range(21):
                    times.append(seconds(child.expect, r"(?s)accuracy: .*?Enter accepts"))
                    time.sleep(1)
                    child.send("\r")
                child.kill(signal.SIGKILL)
                child.wait()
        print(f"lleinc label with {name}: a median of {np.median(times[1:]):.3f} s, and at most {max(times[1:]):.3f}")
