"""A stopped `lleinc predict` goes on where it was, and a bad file is refused before any work."""

import json
import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.cli import predicting, project
from openprompt_lleinc.pipeline import variables
from openprompt_lleinc.tables import table_file
from tqdm import tqdm

from samples import table
from workspace import csv_rows, lleinc

TEXTS = table(10)[0]


@pytest.fixture
def work(fit, monkeypatch):
    """The texts that are classified from now on, one to a batch. It stops the command at the number `stop_at`."""
    fit()
    pd.DataFrame({"text": TEXTS}).to_csv("in.csv", index=False)
    monkeypatch.setattr(project, "_BATCH_COST", 1)
    monkeypatch.setattr(table_file, "CHUNK", 8)
    upstream = variables.classify_together

    class Work(list):
        stop_at = None
        stop_by = signal.SIGINT

    done = Work()

    def classify_together(cascades, texts, explain):
        if texts and len(done) == done.stop_at:
            done.stop_at = None
            os.kill(os.getpid(), done.stop_by)
        done.extend(texts)
        return upstream(cascades, texts, explain)

    monkeypatch.setattr(variables, "classify_together", classify_together)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    yield done
    signal.signal(signal.SIGINT, handler)


def stopped(work, *command):
    work.clear()
    work.stop_at = 24
    said = lleinc(*command, status=130).stderr
    work.clear()
    return said


@pytest.mark.parametrize("stop_by", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_the_same_command_gives_the_same_file_and_repeats_no_finished_row(work, ending, stop_by):
    command = "predict", "saved", "in.csv", "--explain", "--probabilities", "--out"
    lleinc(*command, f"whole.{ending}")
    work.stop_by = stop_by
    assert "Run the same command again" in stopped(work, *command, f"out.{ending}")
    (journal,) = Path().glob("*out.*")
    with journal.open("ab") as file:
        file.write(b'\n0123 [[{"prediction": ["fo')  # A kill may cut a line short.
    assert "24 answers came from an earlier run" in lleinc(*command, f"out.{ending}").stderr
    assert work == TEXTS[24:]
    assert Path(f"out.{ending}").read_bytes() == Path(f"whole.{ending}").read_bytes()
    assert not journal.exists()


@pytest.mark.parametrize("change", ["setting", "classifier", "text"])
def test_nothing_stale_is_reused(work, change):
    command = "predict", "saved", "in.csv", "--out", "out.csv"
    stopped(work, *command)
    if change == "classifier":
        PromptClassifier.load("saved").add(["my good job"], ["jobs"]).save("saved")
    elif change == "text":
        pd.DataFrame({"text": ["my cloud", *TEXTS[1:]]}).to_csv("in.csv", index=False)
    lleinc(*command, *(["--threshold", 1] if change == "setting" else []))
    assert work == (["my cloud", *TEXTS[24:]] if change == "text" else TEXTS)
    assert not list(Path().glob("*.unfinished"))


LATE_FAULTS = {
    "a bad byte": ("in.txt", "out.csv", b"my bread\n" * 3000 + b"caf\xe9\n", "not utf-8"),
    "a broken line": ("in.jsonl", "out.csv", b'{"text": "bread"}\n' * 20 + b"{", "Line 21"),
    "a nested text": ("in.jsonl", "out.csv", b'{"text": "bread"}\n' * 20 + b'{"text": []}', "Row 21"),
    "a long cell": ("in.txt", "out.xlsx", b"bread\n" * 20 + b"goal " * 7000, "Row 21 has a cell that is too long"),
    "mixed types": (
        "in.jsonl",
        "out.parquet",
        b'{"text": "a", "id": 1}\n' * 20 + b'{"text": "b", "id": "x"}',
        "one type",
    ),
}


@pytest.mark.parametrize(("name", "out", "content", "message"), LATE_FAULTS.values(), ids=LATE_FAULTS)
def test_a_late_fault_shows_before_any_work(work, name, out, content, message):
    Path(name).write_bytes(content)
    assert message in lleinc("predict", "saved", name, "--out", out, status=1).stderr
    assert not work


def test_a_key_that_comes_late_gets_its_column(work):
    records = [{"text": "my bread"}] * 20 + [{"text": "my goal", "prediction": "mine"}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    lleinc("predict", "saved", "in.jsonl", "--out", "out.csv")
    rows = [row[:3] for row in csv_rows("out.csv")]
    assert rows[:2] == [["text", "prediction", "prediction_2"], ["my bread", "", "food"]]
    assert rows[-1] == ["my goal", "mine", "sport"]


def test_the_progress_bar_knows_how_many_texts_there_are(work, monkeypatch):
    pd.DataFrame({"id": range(len(TEXTS) + 1), "text": ["", *TEXTS]}).to_csv("in.csv", index=False)
    monkeypatch.setattr(predicting, "tqdm", lambda **options: tqdm(**options | {"delay": 0, "mininterval": 0}))
    assert f"{len(TEXTS)}/{len(TEXTS)}" in lleinc("predict", "saved", "in.csv", "--out", "out.csv").stderr
