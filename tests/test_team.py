"""Two real processes on the loopback interface."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from openprompt_lleinc import PromptClassifier

from test_classifier import LABELS, TEMPLATES, TEXTS, table
from workspace import lleinc, read_json, run

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def start(*arguments, **options):
    command = [*TORCHRUN, "--nproc-per-node=2", "-m", "openprompt_lleinc", *arguments]
    return subprocess.Popen(command, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, text=True, **options)


@pytest.fixture
def saved(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PromptClassifier(model_folder("roberta"), TEMPLATES).fit(TEXTS, LABELS).save("saved")


def test_predict_gives_every_row_once_and_in_order(saved):
    texts = (table(50)[0] * 4)[:513]  # the first part of the file divides unevenly, and the second has one row
    texts[3], texts[400] = "", "goal " * 500
    pd.DataFrame({"id": range(513), "text": texts}).to_csv("in.csv", index=False)
    lleinc("predict", "saved", "in.csv", "--out", "one.csv")
    with start("predict", "saved", "in.csv", "--out", "two.csv", stderr=subprocess.PIPE) as job:
        notes = job.communicate(timeout=300)[1]
    assert job.returncode == 0, notes
    pd.testing.assert_frame_equal(pd.read_csv("one.csv"), pd.read_csv("two.csv"), atol=2e-4)
    assert notes.count("Wrote 513 rows") == notes.count("1 texts were longer") == 1


def test_a_run_gives_the_single_process_result(toy):
    flags = ["--method", "lleinc-unlabeled", "--dataset.max_test_rows", "11"]
    with start("run", "--config_yaml", "config.yaml", "--logging.unique_string", "two", *flags) as job:
        assert job.wait(timeout=300) == 0
    assert read_json("logs/two/results.json")["seeds"] == run(*flags, "--cache", "other")["seeds"]
    assert sorted(path.name for path in Path("logs").iterdir()) == ["run", "states", "two"]
    one, two = (torch.load(f"logs/{name}/seed-1/checkpoints/verbalizer.pt") for name in ("run", "two"))
    torch.testing.assert_close(one, two, atol=1e-4, rtol=0)


def test_if_a_helper_dies_the_job_fails_and_leaves_no_output(saved):
    with start("predict", "saved", "-", "--out", "out.csv", stdin=subprocess.PIPE) as job:
        job.stdin.write("bread\n" * 600)
        job.stdin.flush()
        while not any(path.stat().st_size for path in Path().glob(".out.csv.*")):  # the first rows are written
            assert job.poll() is None
            time.sleep(0.1)
        (helper,) = (child for child in psutil.Process(job.pid).children() if child.environ().get("RANK") == "1")
        helper.kill()
        job.communicate("goal\n" * 600, timeout=300)
    assert job.returncode != 0
    assert not Path("out.csv").exists()
