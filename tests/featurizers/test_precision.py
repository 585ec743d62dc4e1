"""The precision that a model gets on each device, and models that do not fit."""

import shutil
from types import SimpleNamespace

import psutil
import pytest
import torch
import transformers
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.backbone import models, precision
from openprompt_lleinc.backbone.precision import Weights, default_dtype

from internals import first_model
from samples import LABELS, NEW, TEXTS, TRUTH

GB = 10**9


@pytest.fixture
def machine(monkeypatch):
    def set_up(memory, gpu_memory=0, generation=0):
        gpu = SimpleNamespace(total_memory=gpu_memory, major=generation)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=memory, available=memory))
        if gpu_memory:
            monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
            monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
            monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)

    return set_up


@pytest.fixture
def published(model_folder, tmp_path):
    """A model's folder in another precision, and its number of weights."""

    def save(kind, dtype, auto=transformers.AutoModelForCausalLM, **options):
        folder = shutil.copytree(model_folder(kind), tmp_path / kind, ignore=shutil.ignore_patterns("model.*"))
        model = auto.from_pretrained(model_folder(kind), dtype=dtype)
        model.save_pretrained(folder, **options)
        return folder, model.num_parameters()

    return save


def running_in(classifier):
    return first_model(classifier).plm.dtype


@pytest.mark.filterwarnings("ignore:model would take")
@pytest.mark.parametrize(
    ("device", "hardware", "billions", "own", "expected"),
    [
        ("cpu", [32 * GB], 3, "bfloat16", "float32"),
        ("cpu", [16 * GB], 3, "bfloat16", "bfloat16"),
        ("mps", [16 * GB], 3, "float16", "float16"),
        ("cpu", [16 * GB], 3, "float32", "float32"),
        ("cuda", [64 * GB, 40 * GB, 8], 1, "bfloat16", "bfloat16"),
        ("cuda", [64 * GB, 16 * GB, 7], 1, "bfloat16", "float32"),
        ("cuda", [64 * GB, 16 * GB, 7], 3, "bfloat16", "bfloat16"),
        ("cuda", [12 * GB, 32 * GB, 7], 3, "bfloat16", "bfloat16"),
        ("cuda", [64 * GB, 16 * GB, 7], 1, "float16", "float16"),
    ],
)
def test_the_default_precision(machine, device, hardware, billions, own, expected):
    machine(*hardware)
    assert default_dtype("model", Weights(billions * 10**9, 0, own), torch.device(device)) == expected


@pytest.mark.parametrize("shard", ["20KB", "1GB"])
def test_a_model_too_large_for_float32_runs_in_its_own_precision_or_is_refused(machine, published, shard):
    folder, count = published("llama", torch.bfloat16, max_shard_size=shard)
    assert Weights.of(folder)[:3] == (count, 0, "bfloat16")
    machine(3 * count)
    with pytest.warns(UserWarning, match="in float32, so it runs in bfloat16"):
        assert running_in(PromptClassifier(folder).fit(TEXTS, LABELS)) == torch.bfloat16
    with pytest.raises(OSError, match="in float32, and the machine has .* Set dtype to 'bfloat16'"):
        PromptClassifier(folder, dtype="float32").fit(TEXTS, LABELS)
    machine(count)
    with pytest.raises(OSError, match="memory. Choose a smaller model, or set device_map"):
        PromptClassifier(folder, dtype="float16").fit(TEXTS, LABELS)


def test_a_device_map_that_names_the_cpu_gets_the_cpus_precision(published, monkeypatch):
    folder, _ = published("llama", torch.float16)
    monkeypatch.setattr(models, "best_device", lambda: torch.device("cuda"))
    assert running_in(PromptClassifier(folder, device_map="cpu").fit(TEXTS, LABELS)) == torch.float32


@pytest.mark.parametrize(("dtype", "expected"), [(None, torch.float32), ("float16", torch.float16)])
def test_a_gpus_half_precision_reopens_on_a_cpu_only_if_it_was_chosen(
    published, tmp_path, monkeypatch, dtype, expected
):
    folder, _ = published("nli", torch.float16, transformers.AutoModelForSequenceClassification)
    monkeypatch.setattr(models, "best_device", lambda: torch.device("cpu"))
    with monkeypatch.context() as gpu:
        on_gpu = torch.device("cuda")
        gpu.setattr(models, "default_dtype", lambda name, weights, _: precision.default_dtype(name, weights, on_gpu))
        fitted = PromptClassifier(folder, dtype=dtype).fit(TEXTS, LABELS)
        assert running_in(fitted) == torch.float16
        fitted.save(tmp_path / "saved")
    loaded = PromptClassifier.load(tmp_path / "saved")
    assert running_in(loaded) == expected
    assert loaded.predict(NEW).tolist() == TRUTH
    loaded.add(NEW, TRUTH).save(tmp_path / "saved")
    assert running_in(PromptClassifier.load(tmp_path / "saved")) == expected
