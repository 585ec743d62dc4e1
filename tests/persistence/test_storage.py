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
from openprompt_lleinc.messages import Note
from openprompt_lleinc.persistence.index import FORMAT
from openprompt_lleinc.pipeline import stages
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
    old, upstream = PromptClassifier.load(folder), Path.replace

    def full_disk(self, target):
        if target.suffix == failing:
            raise OSError(28, "No space left on device")
        return upstream(self, target)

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
    edit(saved[1], lambda index: index["featurizers"][-1].update(template=f"{part} {{mask}}"))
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
    monkeypatch.setattr(stages, "_usual_move", lambda *_: 0.6)
    classifier = PromptClassifier(models, TEMPLATES, method=method).fit(TEXTS, LABELS, unlabeled=POOL)
    classifier.save(tmp_path)
    monkeypatch.setattr(stages, "fit_head", None)
    monkeypatch.setattr(stages, "_usual_move", lambda *_: 0.0)
    loaded = PromptClassifier.load(tmp_path)
    assert loaded.classify(texts, explain=method == "lleinc") == classifier.classify(texts, explain=method == "lleinc")
    assert {each.early for each in loaded.classify(texts)} == {True, False}
    assert loaded.estimate_ == classifier.estimate_
    assert loaded.audit().equals(classifier.audit())


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3/uneven", "format-3/declared-guessed"])
def test_a_refit_is_noted_until_the_folder_is_saved_again(name, tmp_path, recwarn):
    with pytest.warns(Note, match="fitted again to its examples"):
        PromptClassifier.load(FIXTURES / name).save(tmp_path)
    assert read_json(tmp_path / "classifier.json")["format"] == FORMAT
    recwarn.clear()
    PromptClassifier.load(tmp_path)
    assert not [warning for warning in recwarn if warning.category is Note]


def test_an_edited_label_is_noticed(saved):
    edit(saved[1], lambda index: index["rows"][0].update(label="sky"))
    with pytest.raises(ValueError, match="labels have been edited"):
        PromptClassifier.load(saved[1])


@pytest.mark.parametrize(
    "change",
    [
        {"question": "Is it?"},
        {"tag_columns": ["sky", "food"]},
        {"declared": [["sky", "weather"]]},
        {"label_words": None},
    ],
)
def test_an_edited_task_is_noticed(saved, change):
    edit(saved[1], lambda index: index["settings"].update(change))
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
