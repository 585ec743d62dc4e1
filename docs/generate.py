"""Rewrites the two reference pages from the docstrings and the command."""

import html
import inspect
import re
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import openprompt_lleinc
from openprompt_lleinc.distillation.report import Distillation
from openprompt_lleinc.evaluation.metrics import Evaluation
from openprompt_lleinc.pipeline.predictions import Explanation, Prediction

CLASSIFIER = "fit classify predict predict_proba explain evaluate score count audit suggest add remove distil save load"
METHODS = {
    "PromptClassifier": CLASSIFIER.split(),
    "CodebookClassifier": ["fit", "add", "classify", "predict", "evaluate", "count", "save", "load"],
    "LLEINCVerbalizer": ["fit"],
    "ProtoVerbalizer": [],
    "EnsembleVerbalizer": [],
    "LLEINC": ["fit", "predict", "predict_proba", "transform"],
}
PYTHON_OPENING = """# Python

This page lists every public class and function, with its arguments. `docs/generate.py` writes it from the docstrings,
which Python shows too.

```python
from openprompt_lleinc import PromptClassifier

help(PromptClassifier.fit)
```
"""
COMMANDS_OPENING = """# Commands

This page lists every command and flag. The flags that mean the same in several commands are under
[Shared flags](#shared-flags). `docs/generate.py` writes the page from the command's own help, which `--help` shows too.

```sh
lleinc fit --help
```
"""
FLAG = re.compile(r"^\* `(--[\w-]+).*\n", re.MULTILINE)


def entry(heading, thing, is_called=True):
    signature = inspect.signature(thing)
    plain = [own.replace(annotation=own.empty) for own in signature.parameters.values() if own.name != "self"]
    call = textwrap.fill(f"{thing.__name__}{inspect.Signature(plain)}", 120, subsequent_indent="    ")
    text = inspect.getdoc(thing).replace(":meth:", "").replace(":class:", "").replace("``", "`")
    body = f"{call}\n\n{text}" if is_called else text
    return f"{heading} `{thing.__name__}`\n\n```text\n{body}\n```\n"


def python_page():
    parts = [PYTHON_OPENING]
    for name in dict.fromkeys([*METHODS, *openprompt_lleinc.__all__]):
        parts.append(entry("##", thing := getattr(openprompt_lleinc, name)))
        parts += [entry("###", getattr(thing, method)) for method in METHODS.get(name, [])]
    parts.append("## What the classifier returns\n")
    parts += [entry("###", record, is_called=False) for record in (Prediction, Explanation, Evaluation, Distillation)]
    return "\n".join(parts)


def commands_page():
    """Typer's page, with the flags that several commands share moved to its end."""
    typer = [sys.executable, "-m", "typer", "openprompt_lleinc.cli", "utils", "docs", "--name", "lleinc"]
    page = html.unescape(subprocess.run(typer, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout)
    page = re.sub(r"\* `--help`.*\n|\*\*\w+\*\*:\n\n", "", page)
    sections = re.split("^(?=## )", page, flags=re.MULTILINE)[1:]
    uses = Counter(flag[0] for section in sections for flag in FLAG.finditer(section))
    # A flag that is required, or has two meanings, stays with each of its commands.
    meanings = Counter(FLAG.match(line)[1] for line in uses)
    repeated = [line for line in uses if uses[line] > 1 and "[required]" not in line]
    shared = sorted(line for line in repeated if meanings[FLAG.match(line)[1]] == 1)

    def shortened(section):
        names = ", ".join(f"`{flag[1]}`" for flag in FLAG.finditer(section) if flag[0] in shared)
        own = FLAG.sub(lambda flag: "" if flag[0] in shared else flag[0], section).rstrip()
        return f"{own}\n\nShared flags: {names}\n" if names else f"{own}\n"

    return "\n".join([COMMANDS_OPENING, *map(shortened, sections), "## Shared flags\n", "".join(shared)])


if __name__ == "__main__":
    reference = Path(__file__).parent / "reference"
    (reference / "python.md").write_text(python_page(), "utf-8")
    (reference / "commands.md").write_text(commands_page(), "utf-8")
