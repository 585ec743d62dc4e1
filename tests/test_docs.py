"""The examples and the code in the docs, on small pretrained models. `test_team` runs the launchers' commands."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import tiny
from workspace import ROOT, blocks, lleinc, read_json, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEWS = ["World", "Sports", "Business", "Sci/Tech"]


@pytest.mark.parametrize("name", ["drop_in", "extra_verbalizer", "causal_model"])
def test_example_classifies_the_tickets(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert int(re.findall(r"(\d+) of 12 right", capsys.readouterr().out)[-1]) >= 9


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
    exec(
        "\n".join(
            [
                code,
                *blocks("docs/trust.md", "python"),
                *blocks("docs/tags.md", "python"),
                *blocks("docs/describing.md", "python"),
            ]
        ),
        {},
    )
    (command,) = blocks("docs/describing.md", "sh")
    assert "not calibrated" in lleinc(*shlex.split(command)[1:]).stderr
    (commands,) = (block for block in blocks("README.md", "sh") if "lleinc fit" in block)
    for line in commands.splitlines():
        result = lleinc(*shlex.split(line, comments=True)[1:])
    assert float(re.search(r"Accuracy: ([\d.]+)%", result.stdout)[1]) >= 75


@pytest.fixture
def stand_ins(toy, model_folder):
    """Flags for a tiny model, and for toy texts under the class names of two built-in tasks."""
    for task, classes in (("agnews", NEWS), ("rte", ["entailment", "not_entailment"])):
        pair = {"text_b": "good"} if task == "rte" else {}
        rows = [
            json.dumps({"text": text, "label": name, **pair})
            for name, word in zip(classes, ["bread", "goal", "cloud", "good"])
            for text in tiny.texts(word)[:20]
        ]
        Path("data", task).mkdir(parents=True)
        for split in ("train", "test"):
            Path("data", task, f"{split}.jsonl").write_text("\n".join(rows))
    return ["--dataset.path", "data", "--plm.model_path", model_folder("roberta")]


@pytest.mark.parametrize(
    "line",
    [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if re.match("lleinc (run|sweep|analyse)", line)
    ],
)
def test_an_experiment_command_in_the_docs_runs(stand_ins, line):
    command = line.split()[1]
    config = {"run": "ensemble", "sweep": "shots", "analyse": "prototypes"}[command]
    line = re.sub(r"\[.*?\]", "", line).replace("FILE", config).replace("NAME", config).replace("DATA", "data")
    smaller = ["--sweep.shots", 4, "--sweep.seeds", 1, "--sweep.templates", 0] if command == "sweep" else []
    said = lleinc(*shlex.split(line, comments=True)[1:], *stand_ins, *smaller).stdout
    assert Path(re.search("Results: (.*)", said)[1]).exists()


def test_the_sweep_in_the_docs_runs(stand_ins):
    (block,) = (block for block in blocks("docs/experiments.md", "yaml") if "sweep:" in block)
    Path("config.yaml").write_text(block)
    lleinc("sweep", "--config_yaml", "config.yaml", "--out", "out", *stand_ins)
    assert len(read_json("out/results.json")["trials"]) == 3 * 3 * 2 * 3


def test_the_verbalizer_sections_in_the_docs_run(stand_ins):
    (block,) = (block for block in blocks("docs/experiments.md", "yaml") if "ensemble_verbalizer:" in block)
    Path("config.yaml").write_text(yaml.safe_dump({"method": "lleinc", **yaml.safe_load(block)}))
    assert run("--dataset.name", "rte", *stand_ins)["mean"]["accuracy"] > 0.9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
