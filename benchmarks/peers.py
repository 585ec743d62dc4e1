"""SetFit and transformers' zero-shot pipeline with their defaults, on the rows and draws of presets.py.

SetFit needs `pip install setfit`. No time includes loading a model.
"""

import tempfile
import time

import numpy as np
import pandas as pd
import torch
from draws import MPNET, SHOTS, arguments, draw, read, score, seconds
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import pipeline


def setfit_answers(train, test, seed, max_steps, dtype=None):
    """The answers, the seconds of training, and the texts answered in a second. bfloat16 means mixed precision."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MPNET)
    mixed_precision = torch.autocast("cpu", enabled=dtype == "bfloat16", cache_enabled=False)
    with tempfile.TemporaryDirectory() as scratch, mixed_precision:
        options = TrainingArguments(scratch, max_steps=max_steps, seed=seed, save_strategy="no", report_to="none")
        training = seconds(Trainer(model, options, train_dataset=Dataset.from_pandas(train[["text", "label"]])).train)
    start = time.perf_counter()
    answers = model.predict(test.text.tolist())
    return answers, training, len(test) / (time.perf_counter() - start)


def zero_shot_answers(model, descriptions, test, dtype=None):
    """A class is offered by its name and any description, in the pipeline's own hypothesis."""
    names = {f"{name} ({description})" if description else name: name for name, description in descriptions.items()}
    texts = test.text.sort_values(key=lambda texts: texts.str.len())  # This spares the batches most padding.
    classify = pipeline("zero-shot-classification", model, dtype=dtype or "float32")
    answers = classify(texts.tolist(), list(names), batch_size=8)
    return pd.Series([names[answer["labels"][0]] for answer in answers], texts.index)[test.index]


def tfidf_answers(train, test):
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10, class_weight="balanced"))
    return model.fit(train.text, train.label).predict(test.text)


def setfit(args, task):
    pool, test = read(args, task)
    figures = []
    for seed in range(args.draws):
        answers, *times = setfit_answers(draw(pool, args.shots or SHOTS[task], seed), test, seed, args.max_steps)
        figures.append([score(task, test, answers), *times])
    return "{:.1f}, after {:.0f} s of training, at {:.1f} texts a second".format(*np.mean(figures, axis=0))


def zero_shot(args, task):
    pool, test = read(args, task)
    answers = zero_shot_answers("facebook/bart-large-mnli", dict.fromkeys(sorted(set(pool.label))), test)
    return f"{score(task, test, answers):.1f}"


def main():
    peers = {peer.__name__: peer for peer in (setfit, zero_shot)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=peers, default=list(peers))
    parser.add_argument("--tasks", nargs="+", default=list(SHOTS)[:5], choices=SHOTS)
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--shots", type=int)
    parser.add_argument("--max-steps", type=int, default=-1, help="SetFit's steps grow with the square of the examples")
    args = parser.parse_args()
    for name in args.only:
        for task in args.tasks:
            print(f"{name} on {task}: {peers[name](args, task)}", flush=True)


if __name__ == "__main__":
    main()
