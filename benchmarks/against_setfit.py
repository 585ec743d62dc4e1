"""PromptClassifier against SetFit with its defaults, on the same draws. It needs `pip install setfit`.

No time includes loading a model or uses a cached state.
"""

import tempfile
import time

import pandas as pd
from datasets import Dataset
from draws import draw, read, seconds
from openprompt_lleinc import PromptClassifier
from setfit import SetFitModel, Trainer, TrainingArguments

SHOTS = {"sst2": 16, "agnews": 4, "trec": 4}


def tested(model, test):
    start = time.perf_counter()
    right = test.label == model.predict(test.text.tolist())
    return {"accuracy": 100 * right.mean(), "predict": time.perf_counter() - start}


def setfit(train, test, seed):
    model = SetFitModel.from_pretrained("sentence-transformers/all-mpnet-base-v2")
    with tempfile.TemporaryDirectory() as scratch:
        options = TrainingArguments(output_dir=scratch, seed=seed, save_strategy="no", report_to="none")
        trainer = Trainer(model, options, train_dataset=Dataset.from_pandas(train[["text", "label"]]))
        return {"fit": seconds(trainer.train), **tested(model, test)}


def fast(train, test):
    classifier = PromptClassifier(preset="fast", progress=False).fit(train.text, train.label)
    return {"fit": seconds(classifier.fit, train.text, train.label), **tested(classifier, test)}


def default(train, test, cache):
    accuracy = PromptClassifier(cache=cache, progress=False).fit(train.text, train.label).score(test.text, test.label)
    return {"fit": seconds(PromptClassifier(progress=False).fit, train.text, train.label), "accuracy": 100 * accuracy}


def compare(args):
    rows = []
    for task, shots in SHOTS.items():
        pool, test = read(args, task)
        for seed in range(args.setfit_draws):
            train = draw(pool, shots, seed)
            rows.append({"who": "SetFit", "task": task, **setfit(train, test, seed)})
            rows.append({"who": "fast", "task": task, **fast(train, test)})
            rows.append({"who": "default", "task": task, **default(train, test, args.cache)})
            print(*rows[-3:], sep="\n", flush=True)
    table = pd.DataFrame(rows).groupby(["who", "task"]).mean()
    print("Mean accuracy:", table.accuracy.groupby("who").mean().round(1).to_dict())
    print(
        f"The default fit on SST-2, against SetFit's: {table.fit['SetFit', 'sst2'] / table.fit['default', 'sst2']:.1f}"
    )
    print(
        "The fast preset's predict, against SetFit's:",
        (table.predict["SetFit"] / table.predict["fast"]).round(2).to_dict(),
    )
