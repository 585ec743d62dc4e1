"""The evaluation's page, and a table whose reader has gone."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from openprompt_lleinc.cli import text_map
from sklearn.neighbors import NearestCentroid

import tiny
from workspace import lleinc


def test_many_classes_lie_apart_on_the_map():
    truth = np.arange(120) % 12
    logits = 6 * np.eye(12)[truth] + np.random.default_rng(0).normal(0, 0.5, (120, 12))
    places = text_map.places(np.exp(logits))
    assert NearestCentroid().fit(places, truth).score(places, truth) > 0.95


def page_for(labels):
    pd.DataFrame(
        {"text": [f"{tiny.texts('bread')[row % 50]} {row}" for row in range(len(labels))], "label": labels}
    ).to_csv("test.csv")
    lleinc("evaluate", "saved", "test.csv", "--html", "page.html")
    return Path("page.html").read_text("utf-8")


def test_the_matrix_has_a_row_and_no_column_for_an_unknown_label(fit):
    fit()
    matrix = page_for(["food", "food", "sky", "rent"]).split('class="matrix')[1].split("</table>")[0]
    cells = [re.findall(r"<t[hd][^>]*>([^<]*)", row) for row in re.findall(r"<tr>.*?</tr>", matrix)]
    assert cells == [["", "food", "sky"], ["food", "2", ""], ["sky", "1", ""], ["rent", "1", ""]]


def test_the_page_grows_no_faster_than_its_rows(fit):
    fit()
    small, large = (page_for([f"kind {row}" for row in range(rows)]) for rows in (250, 1000))
    assert len(large) < 4 * len(small) and "(the others)" in large


def test_a_closed_pipe_is_not_reported_as_a_failure():
    code = "from openprompt_lleinc.cli.console import *\ninput()\nwith reporting(): show_table(['a'], [[1]])"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as child:
        child.stdout.close()
        child.stdin.write("\n")
        child.stdin.close()
        assert "BrokenPipeError" in child.stderr.read()  # typer ends a command quietly at this error.
