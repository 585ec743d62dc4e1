"""The accuracy of the presets, of other models and of the peers, as a user would run each."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from openprompt_lleinc.featurizers.presets import NLI_MODELS
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score

from .data import (
    MAIN_TASKS,
    NATURAL_POOL,
    SETTINGS,
    SHOT_TASKS,
    SHOTS,
    balanced_pool,
    draw_setting,
    draw_shots,
    load_codebook,
    natural_pool,
    targets_of,
    task_score,
    texts_of,
    unlabelled_texts,
)
from .harness import CLASSIFIER, PRESETS, benchmark, classifier_for
from .internals import remembering
from .peers import setfit_predictions, tfidf_predictions, zero_shot_predictions

PEERS = ("setfit", "tfidf", "zero-shot")
PLOTTED_METHODS = {
    "balanced": ("The default preset", "#0072b2"),
    "fast": ("fast", "#009e73"),
    "tfidf": ("TF-IDF with logistic regression", "#999999"),
}
# Laurer et al. published these macro-F1 scores for a fine-tuned DeBERTa-v3 on the source of sotu_topics.
FINE_TUNED_ON_SOTU = {100: 44.8, 500: 53.6}


def has_tags(rows):
    return isinstance(rows.label.iloc[0], list)


def peer_predictions(args, peer, codebook, train, test, seed):
    """``None`` if the peer cannot run with these examples."""
    if has_tags(test):
        return None
    if peer == "zero-shot":
        return None if len(train) else zero_shot_predictions(args.nli_model, codebook["descriptions"], test, args.dtype)
    if train.label.nunique() < 2:
        return None
    if peer == "tfidf":
        return tfidf_predictions(train, test)
    return setfit_predictions(train, test, seed, args.max_steps, args.dtype)[0]


def our_predictions(args, model, codebook, train, test):
    descriptions = codebook["descriptions"]
    if args.described:
        classes = {name: None if name in args.undescribed else descriptions[name] for name in descriptions}
    else:
        classes = None if args.undeclared else list(descriptions)
    question = codebook["question"] if args.described else None
    needs_tags = has_tags(test) and not len(train)
    classifier = classifier_for(args, model, early=not args.no_early, question=question, tags=needs_tags)
    # Without examples, one unlabelled pair shows that the texts are pairs. So few get no pseudo-label.
    further = texts_of(test.head(1)) if "text_b" in test and not len(train) else None
    classifier.fit(texts_of(train), train.label.tolist(), further, classes=classes)
    return classifier.predict(texts_of(test))


def balanced_accuracy(test, predictions, classes):
    """With tags, it is the mean over the tags."""
    if not has_tags(test):
        return 100 * recall_score(test.label, predictions, labels=test.label.unique(), average="macro")
    columns = zip(targets_of(test.label, classes).T, targets_of(predictions, classes).T)
    return 100 * np.mean([balanced_accuracy_score(truth, given, sample_weight=test.weight) for truth, given in columns])


def macro_f1(test, predictions):
    """Under the task's own class prior."""
    classes = test.label.unique()
    return 100 * f1_score(test.label, predictions, labels=classes, average="macro", sample_weight=test.weight)


def scores_by_draw(args, method, task):
    codebook = load_codebook(args, task)
    pool, test = natural_pool(args, task)
    classes = sorted(codebook["descriptions"])
    targets = targets_of(pool.label, classes)
    for name in args.settings:
        setting = SETTINGS[name]
        has_choice = setting.each or 0 < setting.random < pool.is_random.sum()
        for seed in range(args.draws if has_choice else 1):
            rows = draw_setting(targets, torch.tensor(pool.is_random.tolist()), setting, seed)
            if rows is None:
                continue
            train = pool.iloc[rows.tolist()]
            if method in PEERS:
                predictions = peer_predictions(args, method, codebook, train, test, seed)
            else:
                predictions = our_predictions(args, method, codebook, train, test)
            if predictions is not None:
                score = macro_f1(test, predictions) if args.macro_f1 else balanced_accuracy(test, predictions, classes)
                yield {"task": task, "method": method, "setting": name, "seed": seed, "score": score}


@benchmark(
    "data",
    methods=["balanced"],
    tasks=MAIN_TASKS,
    settings=["none", "2 of each", "8 of each", "128 at random"],
    draws=5,
    described=False,
    undescribed=[],
    undeclared=False,
    macro_f1=False,
    no_early=False,
    max_steps=-1,
    nli_model=NLI_MODELS["en"],
    out=None,
    **NATURAL_POOL,
    **CLASSIFIER,
)
def compare(args):
    """The presets beside the peers on tasks that have a task.json, with the same examples and test rows.

    --out is a CSV file for every draw's score.
    """
    records = []
    for method, task in product(args.methods, args.tasks):
        with remembering():
            records += scores_by_draw(args, method, task)
    scores = pd.DataFrame(records)
    if args.out:
        scores.to_csv(args.out, index=False)
    table = scores.pivot_table("score", ["method", "setting"], "task", sort=False)
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


def scores_at_shots(args, task, model, shots):
    """The means over the draws, without and with early predictions. With no shots, only the class names are given."""
    pool, test = balanced_pool(args, task)
    classifier = classifier_for(args, model, question=args.question)
    classes = None if shots else sorted(set(pool.label))
    further = unlabelled_texts(args, task, args.unlabelled)
    scores = []
    with remembering():
        for seed in range(args.draws if shots else 1):
            train = draw_shots(pool, shots, seed)
            classifier.fit(texts_of(train), train.label, further, classes=classes)
            predictions = (classifier.set_params(early=early).predict(texts_of(test)) for early in (False, True))
            scores.append([task_score(task, test, own) for own in predictions])
    return np.mean(scores, axis=0)


@benchmark(
    "data",
    models=PRESETS,
    tasks=SHOT_TASKS,
    shots=None,
    draws=10,
    test_rows=400,
    question=None,
    unlabelled=0,
    **CLASSIFIER,
)
def presets(args):
    """The presets or other models on any task, with equally many examples of each class."""
    for task, model in product(args.tasks, args.models):
        for shots in args.shots or [SHOTS[task]]:
            whole, early = scores_at_shots(args, task, model, shots)
            figures = f"{early:.1f}, and {whole:.1f} without early predictions"
            print(f"{model} on {task} at {shots} shots: {figures}", flush=True)


def plot_methods(axes, files):
    scores = pd.concat(map(pd.read_csv, files))
    scores = scores[scores.setting.str.endswith("at random")]
    scores["labels"] = scores.setting.str.split().str[0].astype(int)
    by_task = scores.pivot_table("score", ["method", "labels"], "task")
    for method, (name, colour) in PLOTTED_METHODS.items():
        means = by_task.loc[method].mean(axis=1, skipna=False)
        axes.semilogx(means.index, means, marker="o", color=colour, label=name)
    ticks = [32, 128, 512]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set_xlabel("Labelled texts, drawn at random")


@benchmark(scores=None, sotu=None, out="labels.png")
def plot(args):
    """Plots scores against the number of labels, from the files that `accuracy compare --out` has written."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))
    plot_methods(left, args.scores)
    left.set(title="Seven tasks", ylabel="Balanced accuracy")
    plot_methods(right, args.sotu)
    published = FINE_TUNED_ON_SOTU.keys(), FINE_TUNED_ON_SOTU.values()
    right.plot(*published, "s--", color="#d55e00", label="Fine-tuned DeBERTa-v3, as published")
    right.set(title="22 political topics", ylabel="Macro-F1")
    figure.legend(*right.get_legend_handles_labels(), loc="upper center", bbox_to_anchor=(0.5, -0.05), ncols=4)
    figure.savefig(args.out, dpi=100, bbox_inches="tight")
