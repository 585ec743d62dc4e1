"""Kinds of model, their templates and the presets, through the classifier."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from openprompt_lleinc import PromptClassifier, View, encode
from openprompt_lleinc.featurizers import presets
from torch.testing import assert_close

import tiny
from internals import first_model, fitted_state, stored_features, union_of
from samples import LABELS, NEW, TEMPLATES, TEXTS, TRUTH, same
from workspace import RUN, lleinc, run


@pytest.mark.parametrize("method", ["lleinc", "proto"])
@pytest.mark.parametrize("kind", ["roberta", "llama", "t5"])
def test_it_learns_with_default_templates(make, kind, method):
    classifier = make(kind, templates=None, method=method).fit(TEXTS, LABELS)
    probabilities = classifier.predict_proba(NEW)
    assert classifier.classes_[probabilities.argmax(axis=1)].tolist() == classifier.predict(NEW).tolist() == TRUTH
    assert classifier.estimate_.overall.accuracy >= 0.9


@pytest.mark.parametrize("kind", ["roberta", "llama"])
def test_pairs(make, kind):
    classifier = make(kind, templates=None).fit(pd.DataFrame({"a": "the", "b": TEXTS}), LABELS)
    assert classifier.score([("the", text) for text in NEW], TRUTH) == 1
    with pytest.raises(ValueError, match="Text 0 must be a pair"):
        classifier.predict(NEW)


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "t5"])
def test_special_tokens_are_text_and_long_texts_keep_the_mask(make, kind, prompts_seen):
    classifier = make(kind, templates=["{text} {mask}"], max_length=64).fit(TEXTS, LABELS)
    alone = classifier.predict_proba(NEW[:1])
    tokenizer = first_model(classifier).tokenizer
    special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    prompts_seen.clear()
    odd = ["<mask>", "[MASK]", "<eos>", 'a {"mask"} </s> [SEP] <extra_id_0>', "goal " * 5000]
    with pytest.warns(UserWarning, match="1 texts were longer"):
        probabilities = classifier.predict_proba([NEW[0], *odd])
    np.testing.assert_allclose(probabilities[:1], alone, atol=1e-4)
    assert classifier.classes_[probabilities[-1].argmax()] == "sport"
    assert len({tuple(token for token in ids if token in special) for ids in prompts_seen}) == 1


def test_the_classifier_never_asks_a_model_for_more_than_it_reads(model_folder):
    classifier = PromptClassifier(model_folder("bert"), max_length=10**9, max_windows=1)
    with pytest.warns(UserWarning, match="1 texts were longer"):
        assert classifier.fit(["bread", "goal " * 600], ["a", "b"]).predict(["goal " * 900]).tolist() == ["b"]


@pytest.mark.parametrize("kind", ["roberta", "t5"])
def test_two_masks_in_a_classifier_and_a_run(toy, load, model_folder, kind):
    classifier = PromptClassifier(model_folder(kind), ["{mask} {text} {mask}"]).fit(TEXTS, LABELS)
    kit = load(kind, text='{"mask"} {"placeholder":"text_a"} {"mask"}')
    (expected,) = encode(kit.model(kit.manual()), kit.loader(tiny.examples(5)), [View("output")])
    assert_close(stored_features(classifier)[0], expected, atol=1e-4, rtol=0)
    flags = ("--plm.model_path", model_folder(kind), "--manual_template.text", "{mask} {text} {mask}")
    assert run(*flags)["mean"]["accuracy"] >= 0.9
    assert "takes one mask" in lleinc(*RUN, *flags, "--method", "manual", status=1).stderr


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_without_a_pad_token_in_the_command_and_a_run(toy, model_folder, dtype):
    lleinc("fit", "toy/train.jsonl", "--out", "saved", "--model", model_folder("llama"), "--dtype", dtype)
    assert "Accuracy: 100.0%" in lleinc("evaluate", "saved", "toy/test.jsonl").stdout
    assert run("--plm.model_path", model_folder("llama"), "--plm.dtype", dtype)["mean"]["accuracy"] >= 0.9


def test_a_sentence_encoder_is_read_by_its_token_mean(model_folder):
    folder = model_folder("sentence")
    classifier = PromptClassifier(folder, label_words=tiny.WORDS).fit(TEXTS, LABELS)
    assert classifier.predict(NEW).tolist() == TRUTH
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )
    text, word = (model(**tokenizer(each, return_tensors="pt"))[0][0].mean(dim=0) for each in (TEXTS[0], "bread"))
    (states,) = stored_features(classifier)
    torch.testing.assert_close(states[0], text)
    assert fitted_state(classifier).first_scores[0][0] == pytest.approx(
        torch.cosine_similarity(text, word, dim=0).item()
    )
    assert PromptClassifier(folder, ["this {text}"]).fit(TEXTS, LABELS).score(NEW, TRUTH) == 1
    pairs = PromptClassifier(folder).fit([("the", text) for text in TEXTS], LABELS)
    assert pairs.score([("the", text) for text in NEW], TRUTH) == 1


def test_joined_models_explain_add_save_and_move(model_folder, tmp_path):
    models = [shutil.copytree(model_folder(kind), tmp_path / kind) for kind in ("roberta", "sentence")]
    classifier = PromptClassifier(models, TEMPLATES, tiny.WORDS).fit(TEXTS, LABELS)
    assert classifier.predict(NEW).tolist() == TRUTH
    (why,) = classifier.explain(NEW[:1], top=None)
    assert {each.text for each in why.examples} == set(TEXTS[:5])
    PromptClassifier(models, TEMPLATES, tiny.WORDS).fit(TEXTS[:10], LABELS[:10]).save(tmp_path / "saved")
    loaded = PromptClassifier.load(tmp_path / "saved")
    same(loaded.add(TEXTS[10:], LABELS[10:]), classifier)
    same(PromptClassifier(**loaded.get_params()).fit(TEXTS, LABELS), classifier)
    moved = [folder.rename(f"{folder}-moved") for folder in models]
    same(PromptClassifier.load(tmp_path / "saved", model=moved).add(TEXTS[10:], LABELS[10:]), classifier)
    with pytest.raises(ValueError, match="3 models were given"):
        PromptClassifier.load(tmp_path / "saved", model=[*moved, "another"])


def test_a_preset_follows_the_language_and_pairs_get_no_sentence_encoder(model_folder, monkeypatch):
    english, chinese, sentence = (str(model_folder(kind)) for kind in ("roberta", "bert", "sentence"))
    monkeypatch.setitem(presets.PRESETS, "balanced", {"en": [english, sentence], "zh": [chinese]})
    for texts, expected in [
        ("ab", f"{english} and {sentence}"),
        ("好坏", chinese),
        ([("a", "b"), ("b", "a")], english),
    ]:
        assert union_of(PromptClassifier().fit(list(texts), [0, 1])).names == expected
    with pytest.raises(ValueError, match="Did you mean 'balanced'"):
        PromptClassifier(preset="balance").fit(TEXTS, LABELS)
