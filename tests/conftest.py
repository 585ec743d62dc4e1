import functools
import logging

import hypothesis
import openprompt_lleinc  # noqa: F401
import pytest
import torch
from openprompt.default_config import get_default_config

import tiny
import workspace

hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    @functools.cache
    def build(kind):
        folder = tmp_path_factory.mktemp(kind)
        tiny.save_model(kind, folder)
        return folder

    return build


@pytest.fixture
def load(model_folder):
    return lambda kind="bert", **options: tiny.Kit.load(kind, model_folder(kind), **options)


@pytest.fixture
def kit(load):
    return load()


@pytest.fixture
def runner_config(tmp_path):
    """OpenPrompt's defaults, among them `num_gpus: 1`, with two short epochs."""
    config = get_default_config()
    config.logging.path = str(tmp_path)
    config.template, config.verbalizer = "manual_template", "manual_verbalizer"
    config.train.num_epochs, config.dataloader.max_seq_length = 2, 48
    return config


@pytest.fixture
def toy(tmp_path, monkeypatch, model_folder):
    """A working directory with the toy task and a config for it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    workspace.write_task(tmp_path / "toy")
    workspace.write_config(model_folder("roberta"))
    return tmp_path
