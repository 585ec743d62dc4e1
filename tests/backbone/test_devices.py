"""GPUs, half precision, and models larger than their device."""

import numpy as np
import pytest
import torch
import transformers
from openprompt.plms import load_plm
from openprompt_lleinc import LLEINCVerbalizer, PromptClassifier, encode, predict_logits
from openprompt_lleinc.backbone import devices
from openprompt_lleinc.backbone.fast import matmul
from openprompt_lleinc.featurizers import prompted as featurizer

import tiny
import workspace
from internals import first_model
from samples import LABELS, NEW, TEMPLATES, TEXTS, TRUTH, same
from workspace import lleinc, run

DISK = {
    "llama": {"model": "disk", "lm_head": "disk"},
    "roberta": {"roberta.embeddings": "cpu", "roberta.encoder": "disk", "lm_head": "cpu"},
    "bert": {"bert": "disk", "cls": "disk"},
}

needs_transformers_5 = pytest.mark.skipif(transformers.__version__ < "5", reason="4.57 loses tied weights on disk")


@needs_transformers_5
@pytest.mark.parametrize("kind", DISK)
def test_a_model_on_disk_gives_the_same_answers(model_folder, load, kind, tmp_path):
    folder = model_folder(kind)
    plain = PromptClassifier(folder, TEMPLATES, tiny.WORDS).fit(TEXTS, LABELS)
    offloaded = PromptClassifier(folder, TEMPLATES, tiny.WORDS, device_map=DISK[kind], cache=tmp_path / "cache")
    same(offloaded.fit(TEXTS, LABELS), plain)
    plain.save(tmp_path)
    loaded = PromptClassifier.load(tmp_path, device_map=DISK[kind])
    same(loaded, plain)
    assert any(weights.is_meta for weights in first_model(loaded).plm.parameters())

    kit, logits = load(kind), []
    for device_map in (None, DISK[kind]):
        kit.plm = load_plm("auto", str(folder), device_map=device_map)[0]
        model = kit.model(LLEINCVerbalizer(kit.tokenizer, tiny.CLASSES, label_words=tiny.WORDS))
        model.verbalizer.fit(model, kit.loader(tiny.examples()))
        logits.append(predict_logits(model, kit.loader(tiny.examples(2, start=20))))
    torch.testing.assert_close(*logits, atol=1e-4, rtol=0)


@needs_transformers_5
def test_a_run_on_a_model_on_disk_shares_the_cache_of_one_in_memory(toy, model_folder):
    sweep = {"methods": ["lleinc-words"], "seeds": [1]}
    for device_map, encoded in ((DISK["llama"], 24), (None, 0)):
        plm = {"model_path": str(model_folder("llama")), "device_map": device_map}
        workspace.write_config(None, plm=plm, sweep=sweep)
        lleinc("sweep", "--config_yaml", "config.yaml", "--out", "out")
        results = workspace.read_json("out/results.json")
        assert (results["encoded"], results["summary"][0]["mean"]["accuracy"]) == (encoded, 1)
    assert run("--plm.dtype", "bfloat16")["mean"]["accuracy"] == 1
    assert run("--plm.dtype", "bfloat16", "--method", "soft", name="soft")["test_rows"] == 12
    flags = "--method", "manual-tuned", "--plm.device_map", "auto"
    assert "needs a frozen model" in lleinc("run", "--config_yaml", "config.yaml", *flags, status=1).stderr


def test_half_precision_is_saved_with_the_classifier(model_folder, tmp_path):
    classifier = PromptClassifier(model_folder("llama"), TEMPLATES, dtype="bfloat16").fit(TEXTS, LABELS)
    classifier.save(tmp_path)
    loaded = PromptClassifier.load(tmp_path)
    assert (loaded.dtype, first_model(loaded).plm.dtype) == ("bfloat16", torch.bfloat16)
    assert loaded.predict(NEW).tolist() == TRUTH
    with pytest.raises(ValueError, match="dtype must be one of"):
        classifier.set_params(dtype="int4").fit(TEXTS, LABELS)


@pytest.mark.parametrize(("saved", "wanted"), [("bfloat16", "float32"), ("float32", "bfloat16")])
def test_a_folder_opens_in_another_precision_and_again_after_it_is_saved(make, tmp_path, saved, wanted):
    make(dtype=saved).fit(TEXTS, LABELS).save(tmp_path)
    loaded = PromptClassifier.load(tmp_path, dtype=wanted)
    assert first_model(loaded).plm.dtype == getattr(torch, wanted)
    assert loaded.predict(NEW).tolist() == TRUTH
    loaded.add(NEW, TRUTH).remove(TEXTS).save(tmp_path)
    assert PromptClassifier.load(tmp_path).predict(TEXTS).tolist() == LABELS


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs torch's oneDNN")
@pytest.mark.parametrize("kind", ["bert", "roberta", "llama", "t5"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_onednn_multiplies_float32_and_gives_the_same_states(load, kind, dtype, monkeypatch):
    kit, states, used = load(kind), [], []
    kit.plm.to(dtype)
    for wins in (False, True):
        monkeypatch.setattr(matmul, "_onednn_wins", lambda wins=wins: wins)
        with torch.profiler.profile() as profile:
            states.append(encode(kit.model(kit.manual()), kit.loader(tiny.examples(3))))
        used.append(any(event.name == "mkldnn::_linear_pointwise" for event in profile.events()))
    assert used == [False, dtype == torch.float32]
    torch.testing.assert_close(*states, atol=1e-4, rtol=0)


def test_a_batch_that_runs_out_of_memory_is_split(kit, monkeypatch):
    model, loader, upstream = kit.model(kit.manual()), kit.loader(tiny.examples(3)), featurizer.encode_views
    expected = encode(model, loader)

    def with_room_for(rows):
        def read(plm, template, batch, views):
            if len(batch["input_ids"]) > rows:
                torch.empty(2**60, dtype=torch.uint8)  # the allocator's own error
            return upstream(plm, template, batch, views)

        monkeypatch.setattr(featurizer, "encode_views", read)

    with_room_for(2)
    torch.testing.assert_close(encode(model, loader), expected, atol=1e-4, rtol=0)
    with_room_for(0)
    with pytest.raises(RuntimeError, match="allocate memory"):
        encode(model, loader)


def test_windows_and_apple_silicon_have_their_own_words_for_a_lack_of_memory():
    assert devices.is_out_of_memory(RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9"))
    assert devices.is_out_of_memory(RuntimeError("Invalid buffer size: 19.45 GB"))
    assert not devices.is_out_of_memory(RuntimeError("index out of range"))


@pytest.mark.parametrize(("gpus", "apple", "expected"), [(2, True, "cuda:1"), (0, True, "mps"), (0, False, "cpu")])
def test_the_choice_of_device(monkeypatch, gpus, apple, expected):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: apple)
    assert str(devices.best_device()) == expected


@pytest.mark.skipif(devices.best_device().type == "cpu", reason="needs a GPU or Apple silicon")
@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-3), ("float16", 5e-2)])
def test_an_accelerator_agrees_with_the_cpu(model_folder, dtype, tolerance):
    models = [model_folder("roberta"), model_folder("sentence")]
    here, there = (
        PromptClassifier(models, TEMPLATES, early=False, **options).fit(TEXTS, LABELS)
        for options in ({"device_map": "cpu"}, {"dtype": dtype})
    )
    assert first_model(there).plm.device.type != "cpu"
    np.testing.assert_allclose(here.predict_proba(NEW), there.predict_proba(NEW), atol=tolerance)
