"""The examples and the code in the docs, on small pretrained models."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from workspace import lleinc, run

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("name", ["drop_in", "extra_verbalizer", "causal_model"])
def test_example_classifies_the_tickets(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert int(re.findall(r"(\d+) of 12 right", capsys.readouterr().out)[-1]) >= 9


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_python_in_the_docs_runs():
    names = {}
    for block in blocks("README.md", "python") + blocks("docs/verbalizers.md", "python"):
        exec(block, names)
    assert names["estimator"].classes_.tolist() == ["bad", "good"]


def test_the_own_task_in_the_docs_runs(toy):
    (block,) = (block for block in blocks("docs/experiments.md", "yaml") if "tickets" in block)
    Path("config.yaml").write_text(block)
    assert run("--dataset.path", ROOT / "openprompt_lleinc" / "data")["mean"]["accuracy"] >= 0.75


def test_the_classifier_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "openprompt_lleinc" / "data", "openprompt_lleinc/data")
    (code,) = blocks("docs/classifier.md", "python")
    exec(code, {})
    (commands,) = (block for block in blocks("README.md", "sh") if "lleinc fit" in block)
    for line in commands.splitlines():
        result = lleinc(*shlex.split(line, comments=True)[1:])
    assert float(re.search(r"Accuracy: ([\d.]+)%", result.stdout)[1]) >= 75
