"""Saved folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.classifier import storage

import tiny
from test_classifier import LABELS, NEW, POOL, TEMPLATES, TEXTS, same

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(model_folder, tmp_path):
    shutil.copytree(model_folder("roberta"), tmp_path / "model")
    classifier = PromptClassifier(tmp_path / "model", TEMPLATES, tiny.WORDS, threshold=0.4)
    classifier.fit(TEXTS, LABELS, unlabeled=POOL).save(tmp_path / "saved")
    return classifier, tmp_path / "saved"


def edit(folder, change):
    index = json.loads((folder / "classifier.json").read_text("utf-8"))
    change(index)
    (folder / "classifier.json").write_text(json.dumps(index))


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


def test_one_call_restores_everything(saved):
    classifier, folder = saved
    loaded = PromptClassifier.load(folder)
    same(loaded, classifier)
    assert (loaded.threshold, loaded.label_words, loaded.estimate_) == (0.4, tiny.WORDS, classifier.estimate_)
    assert sorted(loaded.suggest(count=99)) == sorted(POOL)
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]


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
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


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
    edit(saved[1], lambda index: index.update(format=storage.FORMAT + 1))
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
