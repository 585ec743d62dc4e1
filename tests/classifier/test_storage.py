"""Saved folders."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from openprompt_lleinc import PromptClassifier, predict_logits
from openprompt_lleinc.classifier import cascade, snapshot
from openprompt_lleinc.classifier.index import FORMAT
from openprompt_lleinc.core import scaling
from torch.testing import assert_close

import tiny
from samples import LABELS, NEW, POOL, TEMPLATES, TEXTS, same
from scripts import MAKERS, TEST, fitted
from workspace import FIXTURES, ROOT, edit, read_json


@pytest.fixture
def saved(model_folder, tmp_path):
    shutil.copytree(model_folder("roberta"), tmp_path / "model")
    classifier = PromptClassifier(tmp_path / "model", TEMPLATES, tiny.WORDS, threshold=0.4)
    classifier.fit(TEXTS, LABELS, unlabeled=POOL).save(tmp_path / "saved")
    return classifier, tmp_path / "saved"


def test_a_folder_of_format_1_opens_whole():
    """Never regenerate this fixture: it stands for what users have saved. Its rows are model-written."""
    classifier = PromptClassifier.load(FIXTURES / "format-1")
    texts = ["I was billed twice.", "My parcel is lost."]
    assert classifier.predict(texts).tolist() == ["billing", "delivery"]
    np.testing.assert_allclose(classifier.predict_proba(texts)[:, 0], [0.9395, 0.1469], atol=1e-3)
    assert classifier.suggest() == ["The app crashes."]
    assert (classifier.threshold, classifier.label_words) == (0.51, {"billing": ["payment"]})


def test_format_1_keeps_its_recipe_when_saved_again(tmp_path):
    texts = ["I was billed twice.", "Hello."]
    classifier = PromptClassifier.load(FIXTURES / "format-1")
    classifier.save(tmp_path)
    same(PromptClassifier.load(tmp_path), classifier, texts)
    recipe = json.loads((tmp_path / "classifier.json").read_text("utf-8"))["recipe"]
    assert (recipe["adaptive"], recipe["early"]) == (False, False)


def test_a_folder_of_format_2_opens_whole():
    """Never regenerate this one either. It has two models, unlabelled rows and early answers."""
    classifier = PromptClassifier.load(FIXTURES / "format-2")
    texts = ["I was billed twice.", "My parcel is lost.", "Hello."]
    np.testing.assert_allclose(classifier.predict_proba(texts)[:, 0], [0.9958, 0.0199, 0.3455], atol=1e-3)
    assert [each.early for each in classifier.explain(texts)] == [True, True, False]
    assert (len(classifier.suggest()), classifier.threshold) == (6, 0.51)


@pytest.mark.parametrize(
    ("name", "first_column", "last_answer", "last_novelty"),
    [
        ("question", [0.9982, 0.0063, 0.8536], "billing", 0.941),
        ("uneven", [0.9848, 0.0425, 0.0031], "software", 0),
        ("tags", [0.0582, 0.3803, 0.5063], [1, 0, 0], 0.964),
        ("names", [0.9957, 0.0643, 0.61], "billing", 0),
    ],
)
def test_a_folder_of_format_3_opens_whole(name, first_column, last_answer, last_novelty, tmp_path):
    """Never regenerate these. Between them they hold every kind of head. Their rows are model-written."""
    PromptClassifier.load(FIXTURES / "format-3" / name).save(tmp_path)
    texts = ["I was billed twice.", "Where is my parcel?", "The app crashes."]
    for classifier in map(PromptClassifier.load, [FIXTURES / "format-3" / name, tmp_path]):
        np.testing.assert_allclose(classifier.predict_proba(texts)[:, 0], first_column, atol=1e-3)
        assert classifier.predict(texts).tolist()[-1] == last_answer
        assert classifier.classify(texts)[-1].novelty == pytest.approx(last_novelty, abs=2e-3)


def test_one_call_restores_everything(saved):
    classifier, folder = saved
    loaded = PromptClassifier.load(folder)
    same(loaded, classifier)
    assert (loaded.threshold, loaded.label_words, loaded.estimate_) == (0.4, tiny.WORDS, classifier.estimate_)
    assert sorted(loaded.suggest(count=99)) == sorted(POOL)
    assert sorted(path.suffix for path in folder.iterdir()) == ["", ".json", ".safetensors"]  # with .lock


@pytest.mark.parametrize("failing", [".safetensors", ".json"])
def test_a_failed_save_leaves_the_old_classifier(saved, monkeypatch, failing):
    classifier, folder = saved
    old, stock = PromptClassifier.load(folder), Path.replace

    def full_disk(self, target):
        if target.suffix == failing:
            raise OSError("No space left on device")
        return stock(self, target)

    classifier.remove(classes=["sky"])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", full_disk)
        classifier.save(folder)
    same(PromptClassifier.load(folder), old)
    (folder / "notes.txt").write_text("mine")
    classifier.save(folder)
    same(PromptClassifier.load(folder), classifier)
    assert sorted(path.suffix for path in folder.iterdir()) == ["", ".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_folder_cut_short(saved, pattern):
    (path,) = saved[1].glob(pattern)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"{path.name} is .*cut short"):
        PromptClassifier.load(saved[1])


def test_rows_that_no_longer_match_their_states(saved):
    edit(saved[1], lambda index: index["rows"].reverse())
    with pytest.raises(ValueError, match="damaged"):
        PromptClassifier.load(saved[1])


def test_a_newer_format(saved):
    edit(saved[1], lambda index: index.update(format=FORMAT + 1))
    with pytest.raises(ValueError, match="newer than this release"):
        PromptClassifier.load(saved[1])


@pytest.mark.parametrize("part", ["roberta.encoder.layer.0.output.dense.weight", "lm_head.layer_norm.weight"])
def test_a_moved_or_changed_model(saved, load, part):
    classifier, folder = saved
    moved = (folder.parent / "model").rename(folder.parent / "moved")
    with pytest.raises(OSError, match="could not be loaded"):
        PromptClassifier.load(folder)
    same(PromptClassifier.load(folder, model=moved), classifier, NEW)
    plm = load("roberta").plm
    plm.get_parameter(part).data *= 3
    shutil.copytree(moved, folder.parent / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    plm.save_pretrained(folder.parent / "model")
    with pytest.raises(ValueError, match="has changed since"):
        PromptClassifier.load(folder)


@pytest.mark.parametrize(
    "part",
    [
        '{"placeholder": "text_a", "post_processing": lambda x: open("ran", "w")}',
        '{"placeholder": "text_a", "post_processing": "open(\'ran\', \'w\')"}',
        '{text} {"text": open("ran", "w")}',
    ],
)
def test_a_saved_template_with_python_is_refused(saved, part, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    edit(saved[1], lambda index: index["blocks"][-1].update(template=f"{part} {{mask}}"))
    with pytest.raises(ValueError, match="never Python"):
        PromptClassifier.load(saved[1])
    assert not Path("ran").exists()


def test_a_new_process_restores_a_classifier_and_a_verbalizer(load, model_folder, tmp_path):
    classifier = PromptClassifier(model_folder("roberta"), TEMPLATES).fit(TEXTS, LABELS)
    classifier.save(tmp_path / "saved")
    kit = load()
    model = fitted(kit, MAKERS["ensemble"](kit))
    torch.save(model.state_dict(), tmp_path / "model.pt")
    code = f"""
import json, torch, tiny, scripts as own, openprompt_lleinc as ours
kit = tiny.Kit.load("bert", {str(model_folder("bert"))!r})
model = kit.model(own.MAKERS["ensemble"](kit))
model.load_state_dict(torch.load({str(tmp_path / "model.pt")!r}))
loaded = ours.PromptClassifier.load({str(tmp_path / "saved")!r})
print(json.dumps([loaded.predict_proba({NEW!r}).tolist(), ours.predict_logits(model, kit.loader(own.TEST)).tolist()]))
"""
    probabilities, logits = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "tests"))
    np.testing.assert_allclose(probabilities, classifier.predict_proba(NEW), atol=1e-4)
    assert_close(torch.tensor(logits).exp(), predict_logits(model, kit.loader(TEST)).exp(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["lleinc", "proto"])
def test_a_later_recipe_cannot_change_a_saved_classifiers_answers(model_folder, method, tmp_path, monkeypatch):
    models, texts = [model_folder("roberta"), model_folder("sentence")], [*NEW, "bread goal cloud"]
    classifier = PromptClassifier(models, TEMPLATES, method=method).fit(TEXTS, LABELS, unlabeled=POOL)
    classifier.save(tmp_path)
    monkeypatch.setattr(snapshot, "fit_head", None)
    monkeypatch.setattr(scaling, "PRIOR_EXAMPLES", 400.0)
    monkeypatch.setattr(cascade, "SENTENCE_MARGIN", 0.0)
    loaded = PromptClassifier.load(tmp_path)
    assert loaded.classify(texts, explain=method == "lleinc") == classifier.classify(texts, explain=method == "lleinc")
    assert {each.early for each in loaded.classify(texts)} == {True, False}
    assert loaded.estimate_ == classifier.estimate_
    assert loaded.audit().equals(classifier.audit())


def test_format_2_keeps_its_answers_when_saved_again(tmp_path):
    texts = ["I was billed twice.", "Hello."]
    classifier = PromptClassifier.load(FIXTURES / "format-2")
    classifier.save(tmp_path)
    assert read_json(tmp_path / "classifier.json")["format"] == FORMAT
    same(PromptClassifier.load(tmp_path), classifier, texts)


def test_an_edited_label_is_noticed(saved):
    edit(saved[1], lambda index: index["rows"][0].update(label="sky"))
    with pytest.raises(ValueError, match="labels have been edited"):
        PromptClassifier.load(saved[1])


@pytest.mark.parametrize(
    "change",
    [{"question": "Is it?"}, {"matrix": ["sky", "food"]}, {"declared": [["sky", "weather"]]}, {"label_words": None}],
)
def test_an_edited_task_is_noticed(saved, change):
    edit(saved[1], lambda index: index["recipe"].update(change))
    with pytest.raises(ValueError, match="question have been edited"):
        PromptClassifier.load(saved[1])


def test_a_pickle_checks_its_model_when_it_first_needs_it(saved, load):
    classifier, folder = saved
    content, plm = pickle.dumps(classifier), load("roberta").plm
    plm.roberta.encoder.layer[0].output.dense.weight.data *= 3
    plm.save_pretrained(folder.parent / "model")
    copy = pickle.loads(content)
    assert copy.estimate_ == classifier.estimate_
    for _ in range(2):
        with pytest.raises(ValueError, match="has changed since"):
            copy.predict(NEW)
