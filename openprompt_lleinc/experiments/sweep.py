"""``lleinc sweep``: a grid of trials, each kept on disk as soon as it is done."""

import difflib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..files import write_json, write_text
from ..messages import note, refuse_unknown
from .config import check_key, resolve
from .plots import plot_sweep, require_matplotlib
from .resources import Resources
from .result_tables import markdown, paired_tests, summarise
from .run import run_trial, seeds_of, trial_key, versions
from .settings import Settings, leaves, merge, nested
from .tasks import built_in

_AXES = ("tasks", "methods", "shots", "templates", "seeds", "vary")


def sweep(settings: Settings, resources: Resources, folder: Path) -> dict[str, Any]:
    """Run the trials that ``folder`` does not yet hold, and write the results, the tables and the plot."""
    require_matplotlib()
    plan = list(_plan(settings))
    trials, reused = [], 0
    for place, config in tqdm(plan, desc="trials", unit="trial"):
        path = folder / "trials" / f"{trial_key(config, resources, place['seed'])}.json"
        if path.is_file():
            reused += 1
        else:
            write_json(path, run_trial(config, resources, place["seed"]))
        facts = {"model": config.plm.model_path, "test_rows": len(resources.data(config).test)}
        trials.append({**place, **facts, "metrics": json.loads(path.read_text("utf-8"))})

    results: dict[str, Any] = {
        "settings": settings,
        "versions": versions(),
        "encoded": resources.encoded,
        "reused_trials": reused,
        "summary": summarise(trials),
        "paired_tests": paired_tests(trials),
        "trials": trials,
    }
    write_json(folder / "results.json", results)
    write_text(folder / "results.md", markdown(results["summary"], results["paired_tests"]))
    plot_sweep(results["summary"], folder / "accuracy.png")
    return results


def _plan(settings: Settings) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each trial's place in the grid, with its config. Methods change fastest, since they share states."""
    grid = settings.get("sweep") or {}
    refuse_unknown(grid, [*_AXES, "datasets"], "sweep")
    varied = dict(leaves(grid.get("vary") or {}))
    for key, values in {**{f"sweep.{axis}": grid.get(axis) or [] for axis in _AXES[:-1]}, **varied}.items():
        if not isinstance(values, list):
            raise ValueError(f"{key} should be a list, not {values!r}.")

    for name in set(grid.get("datasets") or {}) - {*built_in(), *(grid.get("tasks") or [])}:
        for nearest in difflib.get_close_matches(name, set(grid.get("tasks") or []) - set(grid["datasets"]), n=1):
            note(f"sweep.datasets.{name} has no effect. Did you mean {nearest}?")

    def axis(name: str, key: str) -> list[Settings]:
        return [nested(key, value) for value in grid.get(name) or []] or [{}]

    base = merge(settings, {"sampling_from_train": {"seed": grid["seeds"]}} if grid.get("seeds") else {})
    template = settings.get("template") or "manual_template"
    for outer in itertools.product(
        axis("tasks", "dataset.name"),
        axis("templates", f"{template}.choice"),
        axis("shots", "sampling_from_train.num_examples_per_label"),
    ):
        inner = []
        for values, method in itertools.product(itertools.product(*varied.values()), axis("methods", "method")):
            own = merge(base, *outer, method)
            declared = (grid.get("datasets") or {}).get((own.get("dataset") or {}).get("name"))
            own = merge({"dataset": declared}, own)
            for key in varied:
                check_key(own, key)
            inner.append((dict(zip(varied, values)), resolve(merge(own, *map(nested, varied, values)))))
        for seed in seeds_of(inner[0][1]):
            for variation, config in inner:
                yield _place(config, template, variation, seed), config


def _place(config: Any, template: str, variation: dict[str, Any], seed: int) -> dict[str, Any]:
    few_shot = config.learning_setting == "few_shot"
    return {
        "task": config.dataset.name,
        "method": config.method or config.verbalizer,
        "shots": config.sampling_from_train.num_examples_per_label if few_shot else config.learning_setting,
        "vary": variation,
        "template": config.get(template, {}).get("choice"),
        "seed": seed,
    }
