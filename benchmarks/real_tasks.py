"""Runs episodes on the states that real_states.py has stored, and reports the means over the tasks."""

import argparse
from pathlib import Path

import pandas as pd
from episodes import SETTINGS, StoredTask, class_figures, draw_rows, scores
from openprompt_lleinc.core.fitting import fit_head
from openprompt_lleinc.core.head import HeadSettings


def answers(task, rows, setting):
    """The test rows' probabilities and answers."""
    models = task.about["models"]
    sharpness, are_answers = zip(*task.about["word_sharpness"]) if task.about["word_sharpness"] else ((), ())
    weights = [1 / models.count(model) for model in models]
    flags = any(are_answers), True, True, task.about["tags"]
    settings = HeadSettings("lleinc", None, True, weights, "weighted", sharpness, *flags)
    head = fit_head(task.features[rows], task.targets[rows], settings)
    probabilities = head.logits(task.features[task.test_rows]).exp()
    return probabilities, head.decide(probabilities).chosen


def run(task, settings, draws):
    """Yields each episode's scores, and a table of its classes."""
    for name in settings:
        setting = SETTINGS[name]
        for seed in range(draws if setting.each or setting.random else 1):
            rows = draw_rows(task, setting, seed)
            if rows is None or (task.about["tags"] and not len(rows)):
                continue
            if task.features.words is None and not task.targets[rows].any(dim=0).all():
                continue
            probabilities, chosen = answers(task, rows, setting)
            episode = {"task": task.name, "tags": task.about["tags"], "setting": name, "seed": seed}
            by_class = pd.DataFrame(class_figures(task, probabilities, chosen))
            yield episode | scores(task, probabilities, chosen), by_class.assign(label=task.about["classes"], **episode)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("states", type=Path, help="one model's folder, such as logs/real/balanced")
    parser.add_argument("--settings", nargs="+", default=list(SETTINGS), choices=SETTINGS)
    parser.add_argument("--draws", type=int, default=6)
    parser.add_argument("--out", type=Path, help="a folder for every episode's scores and each class's calibration")
    args = parser.parse_args()
    tasks = map(StoredTask.read, sorted(args.states.glob("*.safetensors")))
    episodes, classes = zip(*(result for task in tasks for result in run(task, args.settings, args.draws)))

    episodes = pd.DataFrame(episodes)
    by_task = episodes.drop(columns="seed").groupby(["tags", "setting", "task"], sort=False).mean()
    by_setting = by_task.groupby(["tags", "setting"], sort=False)
    print(by_setting.mean().assign(tasks=by_setting.size()).round(2).to_string())
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        by_task.round(3).to_csv(args.out / "tasks.csv")
        totals = pd.concat(classes).drop(columns=["seed", "tags"]).groupby(["task", "setting", "label"]).mean()
        calibration = totals[["share", "answered"]].assign(
            confidence=totals.confidence / totals.answered,
            precision=totals.right / totals.answered,
            recall=totals.right / totals.share,
        )
        calibration.round(3).to_csv(args.out / "classes.csv")


if __name__ == "__main__":
    main()
