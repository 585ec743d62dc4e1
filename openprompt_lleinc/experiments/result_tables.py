"""A sweep's trials as means, paired tests and Markdown. Templates are averaged within each seed."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.stats import ttest_rel

from .run import deviation

Record = dict[str, Any]
_SETTING = ("task", "shots", "vary")


def _by_seed(trials: list[Record]) -> list[tuple[Record, dict[str, dict[int, float]]]]:
    """For each setting and method: its first trial, and each metric's value by seed."""
    groups = defaultdict(list)
    for trial in trials:
        groups[repr([trial[key] for key in (*_SETTING, "method")])].append(trial)
    return [(group[0], {name: _seed_means(group, name) for name in group[0]["metrics"]}) for group in groups.values()]


def _seed_means(group: list[Record], metric: str) -> dict[int, float]:
    seeds = dict.fromkeys(trial["seed"] for trial in group)
    return {seed: float(np.mean([each["metrics"][metric] for each in group if each["seed"] == seed])) for seed in seeds}


def summarise(trials: list[Record]) -> list[Record]:
    return [
        {
            **{key: first[key] for key in (*_SETTING, "method", "model", "test_rows")},
            "mean": {name: float(np.mean(list(values.values()))) for name, values in metrics.items()},
            "std": {name: deviation(list(values.values())) for name, values in metrics.items()},
        }
        for first, metrics in _by_seed(trials)
    ]


def paired_tests(trials: list[Record]) -> list[Record]:
    """A two-sided paired t-test over the seeds, on the first metric, for every two methods in a setting."""
    tests = []
    for (first, ours), (second, theirs) in itertools.combinations(_by_seed(trials), 2):
        if all(first[key] == second[key] for key in _SETTING):
            metric = next(iter(ours))
            left, right = (np.array([side[metric][seed] for seed in ours[metric]]) for side in (ours, theirs))
            varies = np.ptp(left - right) > 1e-12
            tests.append(
                {
                    **{key: first[key] for key in _SETTING},
                    "methods": [first["method"], second["method"]],
                    "difference": float(np.mean(left - right)),
                    "p": float(ttest_rel(left, right).pvalue) if varies else None,
                }
            )
    return tests


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(_escaped(cell) for cell in line) + " |\n" for line in lines)


def _escaped(cell: Any) -> str:
    return str(cell).replace("|", "\\|").replace("<", "&lt;").replace("\n", " ")


def _setting(record: Record) -> str:
    shots = f"{record['shots']}-shot" if isinstance(record["shots"], int) else record["shots"]
    return ", ".join([str(record["task"]), shots, *(f"{key}={value}" for key, value in record["vary"].items())])


def markdown(summary: list[Record], tests: list[Record]) -> str:
    methods = list(dict.fromkeys(record["method"] for record in summary))
    scores: dict[tuple[Any, ...], dict[str, str]] = defaultdict(dict)
    for record in summary:
        for metric, mean in record["mean"].items():
            row = _setting(record), record["model"], record["test_rows"], metric
            scores[row][record["method"]] = f"{100 * mean:.1f} ({100 * record['std'][metric]:.1f})"
    text = "## Scores\n\nPercent: the mean over seeds, and the standard deviation.\n\n" + table(
        ["Setting", "Model", "Test rows", "Metric", *methods],
        ([*row, *(cells.get(method, "") for method in methods)] for row, cells in scores.items()),
    )
    if len(methods) == 1:
        return text
    leads: dict[str, dict[str, str]] = defaultdict(dict)
    for test in tests:
        if test["methods"][0] == methods[0]:
            p = "no p" if test["p"] is None else f"p={test['p']:.3f}"
            leads[_setting(test)][test["methods"][1]] = f"{100 * test['difference']:+.1f} ({p})"
    return (
        f"{text}\n## Paired tests\n\nThe lead of {methods[0]} over each method, in points, with a two-sided paired "
        "t-test over the seeds. There is no p where the lead does not vary.\n\n"
    ) + table(
        ["Setting", *methods[1:]],
        ([row, *(cells.get(method, "") for method in methods[1:])] for row, cells in leads.items()),
    )
