"""Calibration, audit, suggestions and response times of PromptClassifier, with its defaults.

The data folder holds sst2, agnews, trec and banking77, each with train.jsonl and test.jsonl.
"""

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
from draws import MPNET, arguments, draw, read, remembering, seconds
from presets import classifier_for

TASKS = ["sst2", "agnews", "trec", "banking77"]
SEEDS = range(5)
NO_CURSOR_REPORTS = {"PROMPT_TOOLKIT_NO_CPR": "1", "TERM": "xterm"}


def calibration_error(confidence, right, bins=10):
    """The gap between confidence and accuracy in equal-width bins, weighted by the bins' sizes."""
    index = np.minimum(confidence * bins, bins - 1).astype(int)
    return np.abs(np.bincount(index, confidence - right)).sum() / len(right)


def calibration(classifier, pool, test, seed):
    train = draw(pool, 16, seed)
    figures = {"held-out estimate": 100 * classifier.fit(train.text, train.label).estimate_.overall.accuracy}
    for early, name in ((False, "ECE without early answers"), (True, "ECE")):
        probabilities = classifier.set_params(early=early).predict_proba(test.text)
        right = classifier.classes_[probabilities.argmax(axis=1)] == test.label.to_numpy()
        figures[name] = calibration_error(probabilities.max(axis=1), right)
    return {**figures, "test": 100 * right.mean()}


def suggestions(classifier, pool, test, seed):
    """From 4 shots, label as many rows again in two rounds: the suggested ones, or random ones."""
    train = draw(pool, 4, seed)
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
    train, random = draw(pool, 16, seed).reset_index(drop=True), np.random.default_rng(seed)
    flipped = random.choice(len(train), round(len(train) / 10), replace=False)
    for row in flipped:
        train.loc[row, "label"] = random.choice(sorted(set(pool.label) - {train.label[row]}))
    first = classifier.fit(train.text, train.label).audit().head(round(len(train) / 5))
    return train.text[flipped].isin(first.text).mean()


def main():
    parts = {part.__name__: part for part in (quality, times, labelling)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", default="best", help="a preset, a model or MODEL+MODEL")
    args = parser.parse_args()
    for name in args.only:
        parts[name](classifier_for(args, args.model), args)


def quality(classifier, args):
    results = {}
    for task in TASKS:
        given = classifier, *read(args, task)
        with remembering():
            rows = [{**calibration(*given, seed), **suggestions(*given, seed)} for seed in SEEDS]
        results[task] = pd.DataFrame(rows).mean()
        print(task, results[task].round(3).to_dict(), flush=True)
    print("mean", pd.DataFrame(results).mean(axis=1).round(3).to_dict())
    found = np.mean([audit(classifier, read(args, "agnews")[0], seed) for seed in SEEDS])
    print(f"Flipped AG News labels in the first fifth of the audit: {found:.0%}")


def times(classifier, args):
    pool, test = read(args, "banking77")
    train, unseen = draw(pool, 8, 0), test.tail(5)
    for preset in ("fast", "balanced", "best"):
        classifier.set_params(preset=preset).fit(train.text, train.label)
        # A number from the clock makes each text new to the cache.
        texts = [f"{text} {time.time_ns() % 10**6}" for text in unseen.text]
        added = [seconds(classifier.add, [text], [label]) for text, label in zip(texts, unseen.label)]
        print(f"Adding an example to 77 classes at 8 shots, {preset}: {np.median(added):.2f} s, the median of five")
    command = [Path(sys.executable).with_name("lleinc"), "--help"]
    helped = [seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(5)]
    print(f"lleinc --help: {np.median(helped):.2f} s, the median of five")


def labelling(classifier, args):
    """The wait from a key to the next text in a real terminal, for someone who answers once a second."""
    pool, test = read(args, "banking77")
    train = draw(pool, 8, 0)
    for name in (MPNET, args.model):
        with tempfile.TemporaryDirectory() as folder:
            classifier_for(args, name).fit(train.text, train.label).save(folder)
            test[["text"]].to_csv(f"{folder}/in.csv", index=False)
            command = ["-m", "openprompt_lleinc", "label", ".", "in.csv", "--into", "out.csv"]
            with pexpect.spawn(sys.executable, command, 300, cwd=folder, env=os.environ | NO_CURSOR_REPORTS) as child:
                child.delaybeforesend, waits = None, []
                for _ in range(21):
                    waits.append(seconds(child.expect, r"(?s)Estimated accuracy.*?Enter accepts"))
                    time.sleep(1)
                    child.send("\r")
                child.kill(signal.SIGKILL)
                child.wait()
        print(f"lleinc label with {name}: a median of {np.median(waits[1:]):.3f} s, and at most {max(waits[1:]):.3f}")


if __name__ == "__main__":
    main()
