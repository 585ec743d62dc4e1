"""A sweep's trials as means, intervals and paired tests. Templates are averaged within each seed."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.stats import t, ttest_rel

from .run import deviation

Record = dict[str, Any]
SETTING = ("task", "shots", "vary")


def _groups(trials: list[Record]) -> list[list[Record]]:
    """The trials of each setting and method."""
    groups = defaultdict(list)
    for trial in trials:
        groups[repr([trial[key] for key in (*SETTING, "method")])].append(trial)
    return list(groups.values())


def _by_seed(group: list[Record], split: str = "metrics") -> dict[str, list[float]]:
    """Each metric's values, in the order of the seeds. A split that was not scored has no metrics."""
    seeds = dict.fromkeys(trial["seed"] for trial in group)
    return {
        metric: [float(np.mean([trial[split][metric] for trial in group if trial["seed"] == seed])) for seed in seeds]
        for metric in group[0][split] or {}
    }


def _interval(values: list[float]) -> list[float] | None:
    """Student's 95% interval for the mean, which one value cannot give."""
    if len(values) < 2:
        return None
    margin = t.ppf(0.975, len(values) - 1) * deviation(values) / len(values) ** 0.5
    return [float(np.mean(values) - margin), float(np.mean(values) + margin)]


def summarise(trials: list[Record]) -> list[Record]:
    summary = []
    for group in _groups(trials):
        test = _by_seed(group)
        dev = _by_seed(group, "dev_metrics")
        summary.append(
            {
                **{key: group[0][key] for key in (*SETTING, "method", "model", "test_rows")},
                "mean": {metric: float(np.mean(values)) for metric, values in test.items()},
                "std": {metric: deviation(values) for metric, values in test.items()},
                "interval": {metric: _interval(values) for metric, values in test.items()},
                "dev_mean": {metric: float(np.mean(values)) for metric, values in dev.items()},
                "dev_std": {metric: deviation(values) for metric, values in dev.items()},
            }
        )
    return summary


def paired_tests(trials: list[Record]) -> list[Record]:
    """A two-sided paired t-test over the seeds, on the first metric, for every two methods in a setting.

    The tables show the first method's tests, so those are corrected for their own number, and the rest for that of all.
    """
    tests = []
    for ours, theirs in itertools.combinations(_groups(trials), 2):
        if all(ours[0][key] == theirs[0][key] for key in SETTING):
            metric = next(iter(ours[0]["metrics"]))
            left = _by_seed(ours)[metric]
            right = _by_seed(theirs)[metric]
            differences = np.subtract(left, right)
            tests.append(
                {
                    **{key: ours[0][key] for key in SETTING},
                    "methods": [ours[0]["method"], theirs[0]["method"]],
                    "difference": float(differences.mean()),
                    "interval": _interval(differences.tolist()),
                    "p": float(ttest_rel(left, right).pvalue) if np.ptp(differences) > 1e-12 else None,
                    "p_corrected": None,
                }
            )
    _correct(tests)
    _correct([test for test in tests if test["methods"][0] == trials[0]["method"]])
    return tests


def _correct(tests: list[Record]) -> None:
    """Holm's correction, which bounds the chance of any false finding among these tests."""
    ranked = sorted((test for test in tests if test["p"] is not None), key=lambda test: test["p"])
    least = 0.0
    for rank, test in enumerate(ranked):
        least = max(least, min(1.0, (len(ranked) - rank) * test["p"]))
        test["p_corrected"] = least
