"""Runs episodes on the states that real_states.py has stored, and reports the means over the tasks."""

import argparse
from pathlib import Path

import pandas as pd
from episodes import StoredTask, class_figures, draws_of, scores
from openprompt_lleinc.classifier.decision_settings import DecisionSettings
from openprompt_lleinc.core.recipe import RECIPE_FILE, Recipe
from real_rows import SETTINGS


def answers(task, head, class_mix=None):
    """The test rows' probabilities and answers."""
    classes = task.about["classes"]
    if class_mix == "true":
        class_mix = dict(zip(classes, task.mix.clamp(min=1e-4).tolist()))
    decision = DecisionSettings(class_mix).decision(head, classes)
    choice = decision.choose(head.logits(task.features[task.test_rows]))
    return choice.probabilities, choice.chosen


def run(task, settings, draws, recipe):
    """Yields each episode's scores, and a table of its classes."""
    for name in settings:
        setting = SETTINGS[name]
        for seed, rows in draws_of(task, setting, draws):
            probabilities, chosen = answers(task, task.fit(rows, recipe), setting.class_mix)
            episode = {"task": task.name, "tags": task.about["tags"], "setting": name, "seed": seed}
            by_class = pd.DataFrame(class_figures(task, probabilities, chosen))
            yield episode | scores(task, probabilities, chosen), by_class.assign(label=task.about["classes"], **episode)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("states", type=Path, help="one model's folder, such as logs/real/balanced")
    parser.add_argument("--settings", nargs="+", default=list(SETTINGS), choices=SETTINGS)
    parser.add_argument("--tasks", nargs="+", help="by default, all that are stored")
    parser.add_argument("--recipe", type=Path, default=RECIPE_FILE, help="one that fit_recipe.py wrote")
    parser.add_argument("--draws", type=int, default=6)
    parser.add_argument("--out", type=Path, help="a folder for every episode's scores and each class's calibration")
    args = parser.parse_args()
    recipe = Recipe.read(args.recipe)
    paths = sorted(args.states.glob("*.safetensors"))
    tasks = (StoredTask.read(path) for path in paths if not args.tasks or path.stem in args.tasks)
    episodes, classes = zip(*(result for task in tasks for result in run(task, args.settings, args.draws, recipe)))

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
