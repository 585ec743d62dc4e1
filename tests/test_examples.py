"""The examples and the code in the docs, on small pretrained models."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("name", ["drop_in", "extra_verbalizer", "causal_model"])
def test_example_classifies_the_tickets(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert int(re.findall(r"(\d+) of 12 right", capsys.readouterr().out)[-1]) >= 9
