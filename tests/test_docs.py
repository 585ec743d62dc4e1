"""The examples and the code in the docs, on small pretrained models. `test_distributed` runs the launchers."""

import csv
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

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# What a page's commands must print. A page that is not here only has to run.
SHOWN = {
    "quickstart.md": r"Accuracy: (7[5-9]|[89]\d|100)\.",
    "describing.md": "not calibrated",
    "labelling.md": "At most",
    "counting.md": "June",
    "study.md": "(?s)Krippendorff.*Newcombe",
    "large-models.md": "The large model's own answers score",
}
NEWS = ["World", "Sports", "Business", "Sci/Tech"]


@pytest.mark.parametrize("name", ["drop_in", "extra_verbalizer", "causal_model"])
def test_example_classifies_the_tickets(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert int(re.findall(r"(\d+) of 12 right", capsys.readouterr().out)[-1]) >= 9


def test_the_own_task_in_the_docs_runs(toy):
    (block,) = (block for block in blocks("docs/guide/experiments.md", "yaml") if "tickets" in block)
    Path("config.yaml").write_text(block)
    assert run("--dataset.path", ROOT / "openprompt_lleinc" / "data")["mean"]["accuracy"] >= 0.75


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "openprompt_lleinc" / "data", "openprompt_lleinc/data")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_commands(page):
    """`label` waits for keys, and the experiments have their own tests below."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if re.match("lleinc (?!label|run|sweep|analyse)", line)]
    return [lleinc(*shlex.split(line, comments=True)[1:]) for line in commands]


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "shipping.md"], ids=name_of)
def test_the_code_of_a_page_runs(clone, page):
    if re.search(r"folder\s+from\s+the\s+\[quickstart]", page.read_text("utf-8")):
        PromptClassifier(preset="fast").fit(TICKETS.text, TICKETS.label).save("tickets")
    said = "".join(result.stdout + result.stderr for result in run_commands(page))
    assert re.search(SHOWN.get(page.name, ""), said)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_flags_in_a_page_exist(page):
    commands = get_command(app).commands
    for name, rest in re.findall(
        r"(?:^|`)lleinc (?!run|sweep|analyse)([a-z]+)([^`\n]*)", page.read_text("utf-8"), re.MULTILINE
    ):
        flags = {flag for own in commands[name].params for flag in own.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= {"--help", *flags}


def test_the_readme_shows_the_real_answers(clone):
    rows = list(csv.reader(run_commands("README.md")[-1].stdout.splitlines()))
    shown = re.findall(
        r"^\| (.*) \| (\w+) \| (\d+)% \| (.*) \|$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE
    )
    real = {text: (label, float(confidence), example) for text, _, label, confidence, example, *_ in rows[1:]}
    assert len(shown) == 3
    for text, label, confidence, example in shown:
        assert real[text] == (label, pytest.approx(int(confidence) / 100, abs=0.02), example)


def test_a_classifier_is_served_in_the_three_ways_of_the_docs(clone):
    PromptClassifier(preset="fast").fit(TICKETS.text, TICKETS.label).save("tickets")
    assert "onnx/model.onnx gives" in run_commands("docs/guide/shipping.md")[0].stdout
    with_transformers, without_torch, with_flask = blocks("docs/guide/shipping.md", "python")
    exec(with_transformers, {})
    barred = "import sys; sys.modules.update(torch=None, transformers=None, openprompt_lleinc=None)\n"
    subprocess.run([sys.executable, "-c", barred + without_torch], check=True)
    exec(with_flask, names := {"__name__": "server"})

    def post(text):
        return names["app"].test_client().post("/classify", json={"texts": [text]})

    with ThreadPoolExecutor(4) as threads:
        *answers, refusal = threads.map(post, [*LATER.text, None])
    assert [own.json[0]["label"] for own in answers] == PromptClassifier.load("tickets").predict(LATER.text).tolist()
    assert (refusal.status_code, "is empty" in refusal.json["error"]) == (400, True)


def test_the_reference_pages_are_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    assert (ROOT / "docs/reference/python.md").read_text("utf-8") == generator["python_page"]()
    # Typer's layout may change with its version, so only the commands, the flags and their help are compared.
    page, shared = (ROOT / "docs/reference/commands.md").read_text("utf-8").split("## Shared flags")
    sections = re.split("^## `lleinc ", page, flags=re.MULTILINE)
    for name, command in get_command(app).commands.items():
        (section,) = (own for own in sections if own.startswith(f"{name}`"))
        flags = [own for own in command.params if own.opts[0].startswith("--")]
        assert all(own.opts[0] in section and own.help in section + shared for own in flags), name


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
    (block,) = (block for block in blocks("docs/guide/experiments.md", "yaml") if "vary:" in block)
    Path("config.yaml").write_text(block)
    lleinc("sweep", "--config_yaml", "config.yaml", "--out", "out", *stand_ins)
    assert len(read_json("out/results.json")["trials"]) == 3 * 3 * 2 * 3


def test_the_verbalizer_sections_in_the_docs_run(stand_ins):
    (block,) = (block for block in blocks("docs/reference/config.md", "yaml") if "ensemble_verbalizer:" in block)
    Path("config.yaml").write_text(yaml.safe_dump({"method": "lleinc", **yaml.safe_load(block)}))
    assert run("--dataset.name", "rte", *stand_ins)["mean"]["accuracy"] > 0.9


def prose_of(page):
    return re.sub("```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links_of(page):
    """The file and the anchor of each relative link or picture."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        if anchor:
            titles = re.findall("^#+ (.*)", prose_of(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_index_lists_every_page():
    listed = {path for path, _ in links_of(ROOT / "docs/README.md")}
    assert {page.resolve() for page in PAGES if page.name != "README.md"} <= listed
