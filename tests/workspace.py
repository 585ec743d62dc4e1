"""A toy task on disk, the docs' code, and the `lleinc` command run in this process."""

import csv
import json
import re
from pathlib import Path

import yaml
from openprompt_lleinc.cli import app
from typer.testing import CliRunner

import tiny

FIXTURES = Path(__file__).parent / "fixtures"
RUN = ("run", "--config_yaml", "config.yaml")
ALL_ROWS = ("--learning_setting", "full")

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def lleinc(*arguments, status=0, **options):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], **options)
    assert result.exit_code == status, result.output
    return result


def write_task(folder):
    folder.mkdir()
    for split, rows in (("train", tiny.examples(12)), ("test", tiny.examples(4, start=20))):
        lines = [json.dumps({"text": row.text_a, "label": tiny.CLASSES[row.label]}) for row in rows]
        (folder / f"{split}.jsonl").write_text("\n".join(lines))


def write_config(model, **sections):
    """A user's own task, in the working directory."""
    config = {
        "method": "lleinc",
        "dataset": {"name": "toy", "path": "toy", "templates": ["{text} it was {mask}"], "label_words": tiny.WORDS},
        "plm": {"model_path": str(model)},
        "train": {"num_epochs": 2, "batch_size": 4},
        "sampling_from_train": {"num_examples_per_label": 4, "seed": [1, 2]},
        **sections,
    }
    Path("config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def run(*flags, name="run"):
    lleinc("run", "--config_yaml", "config.yaml", "--logging.unique_string", name, *flags)
    return read_json(f"logs/{name}/results.json")


def saved_rows():
    return [(row["text"], row["label"]) for row in read_json("saved/classifier.json")["rows"]]


def csv_rows(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def edit(folder, change):
    index = json.loads((folder / "classifier.json").read_text("utf-8"))
    change(index)
    (folder / "classifier.json").write_text(json.dumps(index))


def append(split, *rows):
    with open(f"toy/{split}.jsonl", "a") as file:
        file.writelines("\n" + json.dumps({"text": text, "label": label}) for text, label in rows)
