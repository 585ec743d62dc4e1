"""The presets beside other tools on the real tasks, with the same examples and test rows, as a user would run each.

The figures are balanced accuracies, unless --macro-f1 is given. With tags, they are the mean over the tags.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from draws import remembering, texts_of
from peers import setfit_answers, tfidf_answers, zero_shot_answers
from presets import classifier_for
from real_rows import SETTINGS, SHORT_TASKS, add_arguments, draw_rows, read_task, targets_of
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score

PEERS = ("setfit", "tfidf", "zero-shot")


def answers_of(args, method, about, train, test, seed):
    """The method's answers, or ``None`` if it cannot run with these examples."""
    if method in PEERS and isinstance(test.label.iloc[0], list):
        return None
    if method == "zero-shot":
        return None if len(train) else zero_shot_answers(args.entailment_model, about["descriptions"], test, args.dtype)
    if method in PEERS and train.label.nunique() < 2:
        return None
    if method == "tfidf":
        return tfidf_answers(train, test)
    if method == "setfit":
        return setfit_answers(train, test, seed, args.max_steps, args.dtype)[0]

    descriptions = about["descriptions"]
    classes = {name: None if name in args.undescribed else descriptions[name] for name in descriptions}
    options = {"question": about["question"]} if args.described else {}
    if isinstance(test.label.iloc[0], list) and not len(train):
        options["tags"] = True
    classifier = classifier_for(args, method, early=not args.no_early, **options)
    # Without examples, one unlabelled pair shows that the texts are pairs. So few get no guessed label.
    further = texts_of(test.head(1)) if "text_b" in test and not len(train) else None
    if not args.described:
        classes = None if args.undeclared else list(classes)
    classifier.fit(texts_of(train), train.label.tolist(), further, classes=classes)
    return classifier.predict(texts_of(test))


def balanced_accuracy(test, answers, classes):
    if not isinstance(test.label.iloc[0], list):
        return 100 * recall_score(test.label, answers, labels=test.label.unique(), average="macro")
    columns = zip(targets_of(test, classes).T, targets_of(test.assign(label=answers), classes).T)
    by_tag = [balanced_accuracy_score(truth, given, sample_weight=test.weight) for truth, given in columns]
    return 100 * sum(by_tag) / len(by_tag)


def macro_f1(test, answers, classes):
    """In the task's own mix of classes."""
    return 100 * f1_score(test.label, answers, labels=test.label.unique(), average="macro", sample_weight=test.weight)


def episodes(args, method, task):
    about, pool, test = read_task(args, task)
    classes = sorted(about["descriptions"])
    targets = targets_of(pool, classes)
    for name in args.settings:
        setting = SETTINGS[name]
        has_choice = setting.each or 0 < setting.random < pool.is_random.sum()
        for seed in range(args.draws if has_choice else 1):
            rows = draw_rows(targets, torch.tensor(pool.is_random.tolist()), setting, seed)
            if rows is None:
                continue
            answers = answers_of(args, method, about, pool.iloc[rows.tolist()], test, seed)
            if answers is not None:
                score = (macro_f1 if args.macro_f1 else balanced_accuracy)(test, answers, classes)
                yield {"task": task, "method": method, "setting": name, "seed": seed, "score": score}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", default=["best"], help=f"presets, models, MODEL+MODEL or {PEERS}")
    parser.add_argument("--tasks", nargs="+", default=SHORT_TASKS)
    parser.add_argument("--settings", nargs="+", default=["none", "2 of each", "8 of each", "128 at random"])
    parser.add_argument("--described", action="store_true", help="with the question and the descriptions")
    parser.add_argument("--undescribed", nargs="+", default=[], help="classes that are to lose their descriptions")
    parser.add_argument("--undeclared", action="store_true", help="the classifier knows only its examples' classes")
    parser.add_argument("--macro-f1", action="store_true")
    parser.add_argument("--no-early", action="store_true")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--max-steps", type=int, default=-1, help="of SetFit's training")
    parser.add_argument("--entailment-model", default="MoritzLaurer/deberta-v3-base-zeroshot-v2.0")
    parser.add_argument("--cache", default="logs/states")
    parser.add_argument("--dtype")
    parser.add_argument("--out", type=Path, help="a CSV file for every episode's score")
    add_arguments(parser)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    records = []
    for method, task in product(args.methods, args.tasks):
        with remembering():
            records += episodes(args, method, task)
    scores = pd.DataFrame(records)
    if args.out:
        scores.to_csv(args.out, index=False)
    table = scores.pivot_table("score", ["method", "setting"], "task", sort=False)
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main()
