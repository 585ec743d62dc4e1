"""Encodes the real tasks once, so that episodes can be run on their states.

Each task's folder holds train.jsonl, test.jsonl and a task.json with its question and its classes' descriptions.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import pandas as pd
import safetensors.torch
import torch
from draws import texts_of
from openprompt_lleinc.features.word_scores import scored_states, usual_word_scores, word_kinds
from presets import classifier_for

SHORT_TASKS = [
    *("complaints", "counterfactual_en", "patient_sentiment", "financial_claims", "code_review", "unfair_terms"),
    *("sotu_topics", "court_arguments", "teacher_uptake", "app_reviews"),
]
FOREIGN_TASKS = ["arabic_stance", "german_clauses"]
LONG_TASKS = ["abstract_screening", "earnings_tone", "bill_relevance", "long_news", "essay_scores"]
REAL_TASKS = SHORT_TASKS + FOREIGN_TASKS + LONG_TASKS


def pool_of(train, random_rows, least_in_class):
    """The first rows, which are a random sample, and then enough others to fill the rare classes."""
    is_random = train.index < random_rows
    is_needed = train.groupby(train.label.astype(str)).cumcount() < least_in_class
    return train.assign(is_random=is_random)[is_random | is_needed]


def test_of(test, rows):
    """About so many rows, as evenly from the classes as can be. Their weights restore the task's own mix."""
    kinds = test.label.astype(str)
    ranks = test.groupby(kinds).cumcount()
    kept = test[ranks <= ranks.sort_values().iloc[:rows].max()]
    weights = kinds.value_counts(normalize=True) / kept.label.astype(str).value_counts()
    return kept.assign(weight=kept.label.astype(str).map(weights))


def targets_of(rows, classes):
    labels = [label if isinstance(label, list) else [label] for label in rows.label]
    return torch.tensor([[name in row_labels for name in classes] for row_labels in labels])


def encode(args, task):
    folder = args.data / task
    about = json.loads((folder / "task.json").read_text("utf-8")) if (folder / "task.json").exists() else {}
    train, test = (pd.read_json(folder / f"{split}.jsonl", lines=True, dtype=False) for split in ("train", "test"))
    random_rows = min(args.random_rows, about.get("natural_train_rows", len(train)))
    pool, test = pool_of(train, random_rows, args.least_in_class), test_of(test, args.test_rows)

    # A fit to a few rows chooses the models and the prompts, as it would for a user.
    question = about["question"] if args.described else None
    classifier = classifier_for(args, args.model, question=question, templates=args.template)
    classes = about["descriptions"] if args.described else sorted(set(train.label.explode().dropna()))
    first_rows = pool[(pool.index < 16) | ~pool.label.astype(str).duplicated()]
    snapshot = classifier.fit(texts_of(first_rows), first_rows.label.tolist(), classes=classes).snapshot_
    featurizer = snapshot.featurizer
    texts = [text if isinstance(text, tuple) else (text,) for text in texts_of(pd.concat([pool, test]))]
    features = scored_states(featurizer, featurizer.states(texts, progress=False), snapshot.task.words)

    blocks = range(len(featurizer.blocks))
    tensors = {f"view{index}": view.contiguous() for index, view in enumerate(features.views)}
    tensors["targets"] = targets_of(pd.concat([pool, test]), snapshot.task.classes)
    tensors["is_random"] = torch.tensor(pool.is_random.tolist())
    tensors["test_weights"] = torch.tensor(test.weight.tolist(), dtype=torch.float64)
    if features.words is not None:
        tensors["words"] = features.words.contiguous()
        if not featurizer.has_pairs:
            tensors["usual_words"] = usual_word_scores(featurizer, snapshot.task.words, blocks)
    description = {
        "classes": snapshot.task.classes,
        "tags": snapshot.task.has_tags,
        "models": [featurizer.blocks[index].model for index in featurizer.views_among(blocks)],
        "word_kinds": word_kinds(featurizer, blocks) if snapshot.task.words else [],
    }
    name = Path(args.model).name + ("-described" if args.described else "")
    (args.states / name).mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(tensors, args.states / name / f"{task}.safetensors", {"about": json.dumps(description)})
    return len(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="balanced", help="a preset, a model or MODEL+MODEL")
    parser.add_argument("--tasks", nargs="+", default=REAL_TASKS)
    parser.add_argument("--described", action="store_true", help="with the question and the descriptions")
    parser.add_argument("--template", action="append", help="in place of the model's default ones")
    parser.add_argument("--random-rows", type=int, default=600)
    parser.add_argument("--least-in-class", type=int, default=28)
    parser.add_argument("--test-rows", type=int, default=300)
    parser.add_argument("--states", type=Path, default=Path("logs/real"))
    parser.add_argument("--cache", default="logs/states")
    parser.add_argument("--dtype")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for task in args.tasks:
        start = time.perf_counter()
        print(f"{task}: {encode(args, task)} texts in {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
