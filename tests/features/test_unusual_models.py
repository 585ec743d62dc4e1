"""Composite configs, a model without a length limit, and a last layer that differs between transformers' versions."""

import json

import pytest
import torch
import transformers as tf
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.features import models
from torch.testing import assert_close

from samples import LABELS, NEW, TEXTS, TRUTH, same

SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}


@pytest.mark.parametrize("kind", ["gemma3", "mistral3"])
def test_a_composite_config(model_folder, tmp_path, kind):
    tokenizer = tf.AutoTokenizer.from_pretrained(model_folder("chat"))
    text = {**SIZE, "vocab_size": len(tokenizer), "num_key_value_heads": 2, "head_dim": 16, "model_type": "mistral"}
    vision = {**SIZE, "image_size": 28, "patch_size": 14}
    if kind == "gemma3":
        del text["model_type"]
    config = tf.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    tf.AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert PromptClassifier(tmp_path).fit(TEXTS, LABELS).score(NEW, TRUTH) >= 0.8


def test_xlnet_has_no_length_limit(model_folder):
    classifier = PromptClassifier(model_folder("xlnet")).fit(TEXTS, LABELS)
    assert classifier.snapshot_.featurizer.max_length == 256
    assert classifier.score(NEW, TRUTH) >= 0.8


@pytest.mark.parametrize("raw", [False, True])
def test_modernbert_folders_open_whichever_last_layer_they_were_saved_with(model_folder, tmp_path, monkeypatch, raw):
    folder = model_folder("modernbert")
    with monkeypatch.context() as patch:
        patch.setattr("openprompt_lleinc.features.presets.loader_for", lambda name: models.RAW if raw else None)
        classifier = PromptClassifier(folder).fit(TEXTS, LABELS)
    classifier.save(tmp_path)
    index = json.loads((tmp_path / "classifier.json").read_text())
    del index["models"][0]["loader"]
    (tmp_path / "classifier.json").write_text(json.dumps(index))
    same(PromptClassifier.load(tmp_path), classifier)

    model, tokenizer, seen = tf.AutoModel.from_pretrained(folder).eval(), tf.AutoTokenizer.from_pretrained(folder), []
    model.final_norm.register_forward_hook(lambda _, inputs, output: seen.append(inputs[0] if raw else output))
    ids = tokenizer(f"{TEXTS[0]} It was").input_ids
    with torch.no_grad():
        model(torch.tensor([[*ids[:-1], tokenizer.mask_token_id, *tokenizer(".").input_ids[1:]]]))
    assert_close(classifier.snapshot_.store.features.views[1][0], seen[0][0, len(ids) - 1], atol=1e-4, rtol=0)


def test_a_model_that_cannot_read_the_examples_is_named(model_folder, recwarn):
    folders = [model_folder("roberta"), model_folder("sentence")]
    PromptClassifier(folders).fit([f"{text} 😀" for text in TEXTS], LABELS)
    PromptClassifier(folders, language="en").fit(
        ["面包很好", "a 米饭不错", "the goal", "足球比赛"], ["food", "food", "sport", "sport"]
    )
    notes = [str(warning.message) for warning in recwarn if "cannot read" in str(warning.message)]
    assert [note.split(" cannot read")[0] for note in notes] == [str(folders[1])]
