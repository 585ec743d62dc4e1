"""The map on the evaluation's page, and a table whose reader has gone."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
from openprompt_lleinc.cli import report
from sklearn.neighbors import NearestCentroid


def test_many_classes_lie_apart_on_the_map():
    truth = np.arange(120) % 12
    logits = 6 * np.eye(12)[truth] + np.random.default_rng(0).normal(0, 0.5, (120, 12))
    predictions = [SimpleNamespace(probabilities=dict(enumerate(np.exp(row)))) for row in logits]
    rows, places = report._places(SimpleNamespace(texts=truth, predictions=predictions))  # noqa: SLF001
    assert NearestCentroid().fit(places, truth[rows]).score(places, truth[rows]) > 0.95


def test_a_closed_pipe_is_not_reported_as_a_failure():
    code = "from openprompt_lleinc.cli.console import *\ninput()\nwith reporting(): show_table(['a'], [[1]])"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as child:
        child.stdout.close()
        child.stdin.write("\n")
        child.stdin.close()
        assert "BrokenPipeError" in child.stderr.read()  # typer ends a command quietly at this error.
