"""Encodes each task once, and then fits heads to many draws from its stored features. A draw's fit is an episode."""

import json
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import safetensors.torch
import torch
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS, HYPERPARAMETERS_FILE, Hyperparameters
from openprompt_lleinc.head.targets import NOMINAL, TAGS, TargetKind
from openprompt_lleinc.pipeline.decision import DecisionSettings

from .data import (
    NATURAL_POOL,
    REAL_TASKS,
    SETTINGS,
    Setting,
    draw_setting,
    load_codebook,
    natural_pool,
    targets_of,
    texts_of,
)
from .harness import CLASSIFIER, benchmark, classifier_for
from .internals import head_inputs, task_of

EPISODE_FLAGS = {"tasks": None, "draws": 6, "hyperparameters": HYPERPARAMETERS_FILE, "out": None}


@dataclass
class StoredTask:
    """A natural pool's rows, followed by the test rows."""

    name: str
    classes: list[str]
    kind: TargetKind
    features: Features
    settings: HeadSettings
    targets: torch.Tensor
    is_random: torch.Tensor
    test_weights: torch.Tensor

    def save(self, folder):
        tensors = {
            **{f"view{index}": view for index, view in enumerate(self.features.views)},
            "words": self.features.zero_shot_scores,
            "name_biases": self.settings.name_biases,
            "targets": self.targets.bool(),
            "is_random": self.is_random,
            "test_weights": self.test_weights,
        }
        about = {
            "classes": self.classes,
            "tags": self.kind.is_multilabel,
            "models": self.settings.view_models,
            "word_kinds": self.settings.score_kinds,
        }
        present = {name: tensor.contiguous() for name, tensor in tensors.items() if tensor is not None}
        folder.mkdir(parents=True, exist_ok=True)
        safetensors.torch.save_file(present, folder / f"{self.name}.safetensors", {"about": json.dumps(about)})

    @classmethod
    def load(cls, path):
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["about"])
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        views = [tensors[f"view{index}"] for index in range(len(about["models"]))]
        settings = HeadSettings(
            view_models=about["models"], score_kinds=about["word_kinds"], name_biases=tensors.get("name_biases")
        )
        return cls(
            name=path.stem,
            classes=about["classes"],
            kind=TAGS if about["tags"] else NOMINAL,
            features=Features(views, tensors.get("words")),
            settings=settings,
            targets=tensors["targets"].double(),
            is_random=tensors["is_random"],
            test_weights=tensors["test_weights"],
        )

    @property
    def test_features(self):
        return self.features[len(self.is_random) :]

    @property
    def test_targets(self):
        return self.targets[len(self.is_random) :]

    @property
    def class_prior(self):
        return self.test_weights @ self.test_targets

    def shuffled_pool(self, seed):
        return torch.randperm(len(self.is_random), generator=torch.Generator().manual_seed(seed))

    def draw(self, setting, seed):
        """The examples' positions; ``None`` if the pool is too small, or if nothing would speak for some class."""
        rows = draw_setting(self.targets, self.is_random, setting, seed)
        if rows is None:
            return None
        knows_classes = self.features.zero_shot_scores is not None or self.targets[rows].any(dim=0).all()
        return rows if knows_classes else None

    def fit(self, rows, hyperparameters=HYPERPARAMETERS, unlabelled=None):
        """The head for the examples at these positions."""
        examples = Examples.of(self.features[rows], self.targets[rows], self.kind)
        return fit_head(examples, self.settings, unlabelled, hyperparameters=hyperparameters)

    def predict(self, head, class_mix=None):
        """The head's choice for the test rows. ``class_mix`` may also be "true"."""
        if class_mix == "true":
            class_mix = dict(zip(self.classes, self.class_prior.clamp(min=1e-4).tolist()))
        decision = DecisionSettings(class_mix).decision(head, self.classes)
        return decision.choose(head.logits(self.test_features))


def stored_files(paths):
    return [file for path in paths for file in (sorted(path.glob("*.safetensors")) if path.is_dir() else [path])]


def stored_tasks(args):
    """They are loaded one at a time."""
    return (StoredTask.load(path) for path in stored_files(args.stored) if not args.tasks or path.stem in args.tasks)


def encode_task(args, name):
    codebook = load_codebook(args, name)
    pool, test = natural_pool(args, name)
    rows = pd.concat([pool, test])

    # A fit to a few rows chooses the models and the prompts, as it would for a user.
    question = codebook["question"] if args.described else None
    classes = codebook["descriptions"] if args.described else sorted(set(pool.label.explode().dropna()))
    first_rows = pool[(pool.index < 16) | ~pool.label.astype(str).duplicated()]
    classifier = classifier_for(args, args.model, question=question, templates=args.templates)
    classifier.fit(texts_of(first_rows), first_rows.label.tolist(), classes=classes)

    task = task_of(classifier)
    features, settings = head_inputs(classifier, texts_of(rows))
    return StoredTask(
        name=name,
        classes=task.classes,
        kind=task.kind,
        features=features,
        settings=settings,
        targets=targets_of(rows.label, task.classes).double(),
        is_random=torch.tensor(pool.is_random.tolist()),
        test_weights=torch.tensor(test.weight.tolist(), dtype=torch.float64),
    )


@benchmark(
    "data",
    model="balanced",
    tasks=REAL_TASKS,
    described=False,
    templates=None,
    out="logs/real",
    **NATURAL_POOL,
    **CLASSIFIER,
)
def store(args):
    """Stores each task's features, in a subfolder of --out that is named for the model."""
    folder = args.out / (Path(args.model).name + ("-described" if args.described else ""))
    for name in args.tasks:
        task = encode_task(args, name)
        task.save(folder)
        print(f"{name}: {len(task.features)} texts", flush=True)


def log_loss(task, probabilities, weights):
    """For tags, it is the mean over the tags."""
    truth = task.test_targets
    if task.kind.is_multilabel:
        return -weights @ probabilities.where(truth.bool(), 1 - probabilities).clamp(min=1e-12).log().mean(dim=1)
    return -weights @ (probabilities * truth).sum(dim=1).clamp(min=1e-12).log()


def class_figures(task, choice):
    """The proportions of the test rows that have each class, that get it, and both; and its summed confidence."""
    return {
        "prior": task.class_prior,
        "predicted": task.test_weights @ choice.chosen.double(),
        "right": task.test_weights @ (task.test_targets * choice.chosen),
        "confidence": task.test_weights @ (choice.probabilities * choice.chosen),
    }


def scores(task, choice):
    """Percentages, but for the log-loss, under the task's own class prior."""
    prior, predicted, right, confidence = class_figures(task, choice).values()
    is_present = prior > 0
    is_rarer = torch.arange(len(prior)) != prior.argmax()
    is_right = (choice.chosen == task.test_targets.bool()).all(dim=1)
    return {
        "accuracy": 100 * float(task.test_weights @ is_right.double()),
        "macro-F1": 100 * float((2 * right / (prior + predicted))[is_present].mean()),
        "micro-F1": 100 * float(2 * right.sum() / (prior + predicted).sum()),
        "balanced accuracy": 100 * float((right / prior)[is_present].mean()),
        "log-loss": float(log_loss(task, choice.probabilities, task.test_weights)),
        "confidence": 100 * float(confidence.sum() / predicted.sum()),
        "rarer: confidence": 100 * float(confidence[is_rarer].sum() / predicted[is_rarer].sum()),
        "rarer: precision": 100 * float(right[is_rarer].sum() / predicted[is_rarer].sum()),
    }


def episodes_of(task, settings, draws, hyperparameters):
    """Yields each episode's scores, and a table of its classes."""
    for name in settings:
        setting = SETTINGS[name]
        for seed in range(draws if setting.each or setting.random else 1):
            rows = task.draw(setting, seed)
            if rows is None:
                continue
            choice = task.predict(task.fit(rows, hyperparameters), setting.class_mix)
            by_class = pd.DataFrame(class_figures(task, choice))
            episode = {"task": task.name, "setting": name}
            yield (
                episode | {"tags": task.kind.is_multilabel} | scores(task, choice),
                by_class.assign(label=task.classes, **episode),
            )


@benchmark("stored", settings=list(SETTINGS), **EPISODE_FLAGS)
def run(args):
    """The mean scores over the stored tasks, for each way of drawing the examples.

    --out is a folder for each task's scores and each class's calibration.
    """
    hyperparameters = Hyperparameters.load(args.hyperparameters)
    results = []
    for task in stored_tasks(args):
        results += episodes_of(task, args.settings, args.draws, hyperparameters)
    episodes, classes = zip(*results)

    by_task = pd.DataFrame(episodes).groupby(["tags", "setting", "task"], sort=False).mean()
    by_setting = by_task.groupby(["tags", "setting"], sort=False)
    print(by_setting.mean().assign(tasks=by_setting.size()).round(2).to_string())
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        by_task.round(3).to_csv(args.out / "tasks.csv")
        totals = pd.concat(classes).groupby(["task", "setting", "label"]).mean()
        calibration = totals[["prior", "predicted"]].assign(
            confidence=totals.confidence / totals.predicted,
            precision=totals.right / totals.predicted,
            recall=totals.right / totals.prior,
        )
        calibration.round(3).to_csv(args.out / "classes.csv")


def confusion(task, head, class_mix=None):
    """(classes, classes), the percentage of each class's test rows that get each prediction."""
    truth = task.test_targets
    return 100 * truth.T @ task.predict(head, class_mix).chosen.double() / truth.sum(dim=0).clamp(min=1)[:, None]


def report(args, figures_of):
    """Prints the means of what a function yields for each task without tags. --out is a CSV file for each task's."""
    hyperparameters = Hyperparameters.load(args.hyperparameters)
    records = []
    for task in stored_tasks(args):
        if not task.kind.is_multilabel:
            records += figures_of(task, args.draws, hyperparameters)
    by_task = pd.DataFrame(records).groupby(["setting", "task"], sort=False).mean()
    print(by_task.groupby("setting", sort=False).mean().round(1).to_string())
    if args.out:
        by_task.round(2).to_csv(args.out)


def small_class_figures(task, draws, hyperparameters):
    for small, large in ((1, 20), (2, 24), (2, 200), (2, 500), (4, 200), (8, 100)):
        for seed in range(draws * len(task.classes)):
            odd = seed % len(task.classes)
            figures = {"setting": f"{small} beside {large}", "task": f"{task.name}: {task.classes[odd]}"}
            for name, each in (("equal", small), ("uneven", large)):
                rows = draw_setting(task.targets, task.is_random, Setting(each=each, odd_size=small), seed)
                recalls = confusion(task, task.fit(rows, hyperparameters), "even").diagonal()
                figures |= {f"{name}: balanced": float(recalls.mean()), f"{name}: its recall": float(recalls[odd])}
            yield figures


@benchmark("stored", **EPISODE_FLAGS)
def small_class(args):
    """The recalls under an even class prior, for a small class beside large ones and beside ones of its own size."""
    report(args, small_class_figures)


def unlabelled_priors(task, seed):
    """The class priors of unlabelled rows, by name. The classes take turns at being lacking or common."""
    count = len(task.classes)
    turn = (torch.arange(count) - seed) % count
    priors = {"even": torch.ones(count), "own": task.class_prior, "95% one class": 1 + (turn == 0) * (19 * count - 20)}
    for lacking in range(1, min(3, count)):
        priors[f"lacking {lacking}"] = turn >= lacking
    return {name: prior.double() / prior.sum() for name, prior in priors.items()}


def unlabelled_figures(task, draws, hyperparameters):
    for shots in (0, 1, 2, 8):
        for seed in range(draws):
            rows = task.draw(Setting(each=shots), seed)
            if rows is None:
                continue
            before = confusion(task, task.fit(rows, hyperparameters))
            order = task.shuffled_pool(1000 + seed)
            order = order[~torch.isin(order, rows)]
            has_class = task.targets[order].bool()
            for name, prior in unlabelled_priors(task, seed).items():
                further = order[(has_class & (has_class.cumsum(dim=0) <= (200 * prior).round())).any(dim=1)]
                change = confusion(task, task.fit(rows, hyperparameters, task.features[further])) - before
                yield {
                    "setting": f"{shots} of each, {name}",
                    "task": task.name,
                    "accuracy": float(prior @ change.diagonal()),
                    "balanced": float(change.diagonal().mean()),
                    "predictions of lacking classes": float((prior @ change)[prior == 0].sum()),
                }


@benchmark("stored", **EPISODE_FLAGS)
def unlabelled(args):
    """The points gained from up to 200 unlabelled rows. But for the balanced accuracy, they are under their prior."""
    report(args, unlabelled_figures)


def recalls_by_size(task, column, other_examples, seed):
    """The class's recall at each size from 2 to all that the pool has, up to 512."""
    order = task.shuffled_pool(seed)
    has_class = task.targets[order, column] > 0
    members = order[has_class][:512]
    others = order[~has_class][:other_examples]
    for size in range(2, len(members) + 1):
        figures = class_figures(task, task.predict(task.fit(torch.cat([others, members[:size]]))))
        yield 100 * float(figures["right"][column] / figures["prior"][column])


@benchmark("stored", tasks=None, others=20, draws=5, out="class-sizes.png")
def plot(args):
    """Plots a class's recall as it gains one example at a time, and prints the largest step."""
    tasks = list(stored_tasks(args))
    figure, all_axes = plt.subplots(1, len(tasks), figsize=(4 * len(tasks), 3.4), squeeze=False, sharey=True)
    for task, axes in zip(tasks, all_axes[0]):
        column = int(task.class_prior.argmax())  # Only the commonest class has examples enough.
        curves = np.array([list(recalls_by_size(task, column, args.others, seed)) for seed in range(args.draws)])
        sizes = np.arange(2, curves.shape[1] + 2)
        axes.semilogx(sizes, curves.T, color="#56b4e9", linewidth=0.6)
        axes.semilogx(sizes, curves.mean(axis=0), color="#0072b2", linewidth=2)
        ticks = [2, 8, 32, 128, 512]
        axes.set(title=task.name, xlabel=f"Examples of {task.classes[column]!r}", ylim=(0, 100))
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        for least in (2, 16, 64):
            steps = np.abs(np.diff(curves[:, least - 2 :]))
            if steps.size:
                print(f"{task.name}, from {least} examples: the largest step is {steps.max():.1f} points")
    all_axes[0, 0].set_ylabel("Its recall, %")
    figure.savefig(args.out, dpi=100, bbox_inches="tight")
