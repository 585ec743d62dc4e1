"""The examples and the code in the docs, on small pretrained models. `test_distributed` runs the launchers."""

import csv
import html
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.cli import app
from typer.main import get_command

import tiny
from samples import LATER, TICKETS
from workspace import ROOT, blocks, lleinc, read_json, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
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


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "openprompt_lleinc" / "data", "openprompt_lleinc/data")


def run_commands(*pages):
    lines = [line for page in pages for block in blocks(page, "sh") for line in block.splitlines()]
    return [lleinc(*shlex.split(line, comments=True)[1:]) for line in lines if re.match("lleinc (?!run|sweep)", line)]


def run_python(*pages):
    exec("\n".join(block for page in pages for block in blocks(f"docs/{page}.md", "python")), {})


def test_the_classifier_in_the_docs_runs(clone):
    run_python("classifier", "uneven-classes", "trust", "tags", "describing", "languages")
    assert "not calibrated" in run_commands("docs/describing.md")[0].stderr


def test_the_readme_shows_the_real_answers(clone):
    rows = list(csv.reader(run_commands("README.md")[-1].stdout.splitlines()))
    shown = re.findall(
        r"^\| (.*) \| (\w+) \| (\d+)% \| (.*) \|$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE
    )
    real = {text: (label, float(confidence), example) for text, _, label, confidence, example, *_ in rows[1:]}
    assert len(shown) == 3
    for text, label, confidence, example in shown:
        assert real[text] == (label, pytest.approx(int(confidence) / 100, abs=0.02), example)


def test_the_quickstart_and_the_pages_that_continue_it_run(clone):
    evaluated = run_commands("docs/quickstart.md", "docs/wrong-labels.md")[2]
    assert float(re.search(r"Accuracy: ([\d.]+)%", evaluated.stdout)[1]) >= 75
    run_python("quickstart", "wrong-labels", "long-texts")


@pytest.mark.parametrize(("page", "shown"), [("counting", "June"), ("finding", "At most"), ("surveys", "June")])
def test_a_how_to_for_a_job_runs(clone, page, shown):
    PromptClassifier(preset="fast").fit(TICKETS.text, TICKETS.label).save("tickets")
    assert any(shown in result.stdout for result in run_commands(f"docs/{page}.md"))
    run_python(page)


def test_a_classifier_is_served_in_the_three_ways_of_the_docs(clone):
    PromptClassifier(preset="fast").fit(TICKETS.text, TICKETS.label).save("tickets")
    assert "onnx/model.onnx gives" in run_commands("docs/shipping.md")[0].stdout
    with_transformers, without_torch, with_flask = blocks("docs/shipping.md", "python")
    exec(with_transformers, {})
    barred = "import sys; sys.modules.update(torch=None, transformers=None, openprompt_lleinc=None)\n"
    subprocess.run([sys.executable, "-c", barred + without_torch], check=True)
    exec(with_flask, names := {"__name__": "server"})

    def post(text):
        return names["app"].test_client().post("/classify", json={"texts": [text]})

    with ThreadPoolExecutor(4) as threads:
        *answers, refusal = threads.map(post, [*LATER.text, ""])
    assert [own.json[0]["label"] for own in answers] == PromptClassifier.load("tickets").predict(LATER.text).tolist()
    assert (refusal.status_code, "is empty" in refusal.json["error"]) == (400, True)


def test_the_reference_pages_are_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    assert (ROOT / "docs/python.md").read_text("utf-8") == generator["python_page"]()
    # Typer's layout may change with its version, so only the commands, the flags and their help are compared.
    sections = re.split("^## `lleinc ", (ROOT / "docs/commands.md").read_text("utf-8"), flags=re.MULTILINE)
    for name, command in get_command(app).commands.items():
        (section,) = (html.unescape(own) for own in sections if own.startswith(f"{name}`"))
        flags = [own for own in command.params if own.opts[0].startswith("--")]
        assert all(own.opts[0] in section and own.help in section for own in flags), name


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
    (block,) = (block for block in blocks("docs/experiments.md", "yaml") if "vary:" in block)
    Path("config.yaml").write_text(block)
    lleinc("sweep", "--config_yaml", "config.yaml", "--out", "out", *stand_ins)
    assert len(read_json("out/results.json")["trials"]) == 3 * 3 * 2 * 3


def test_the_verbalizer_sections_in_the_docs_run(stand_ins):
    (block,) = (block for block in blocks("docs/config.md", "yaml") if "ensemble_verbalizer:" in block)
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
