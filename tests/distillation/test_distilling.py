"""A student, judged through transformers' own pipeline and ONNX Runtime."""

import itertools
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import metadata_load
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.distillation import distil as distilling
from openprompt_lleinc.distillation import onnx, training
from openprompt_lleinc.distillation.student import Student
from openprompt_lleinc.featurizers import presets
from openprompt_lleinc.head.targets import NOMINAL
from transformers import AutoTokenizer, PreTrainedTokenizerFast, pipeline

import tiny
from samples import LABELS, NEW, TEXTS, TRUTH, table
from workspace import lleinc, read_json

UNLABELLED = [
    " ".join(f"{filler} {word}" for filler in fillers)
    for word in tiny.WORDS.values()
    for fillers in list(itertools.permutations(tiny.FILLERS, 5))[::223]
]


@pytest.fixture(autouse=True)
def small_student(monkeypatch, model_folder, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presets, "STUDENTS", dict.fromkeys(presets.STUDENTS, str(model_folder("bert"))))
    monkeypatch.setattr(training, "LEAST_STEPS", 20)


def answers(texts, **options):
    return pipeline("text-classification", model="student", truncation=True, **options)(texts)


def test_the_pipeline_gives_the_teachers_answers_and_the_folder_holds_no_text(fitted, model_folder):
    before = torch.get_rng_state()
    with pytest.warns(UserWarning) as notes:
        result = fitted.distil([*UNLABELLED, *UNLABELLED, *TEXTS], "student")
    assert torch.equal(torch.get_rng_state(), before)
    said = " ".join(str(each.message) for each in notes)
    assert f"{len(UNLABELLED)} different texts are few" in said and "novelty" in said
    assert [each["label"] for each in answers([*NEW, "cloud " * 900])] == [*TRUTH, "sky"]
    assert result.agreement == 1 and result.held_out + result.trained_on == len(UNLABELLED) + len(TEXTS)
    assert sum(own.texts for own in result.by_class.values()) == result.held_out > 0
    assert [path.name for path in Path().iterdir()] == ["student"]
    content = b"".join(path.read_bytes() for path in Path("student").iterdir())
    assert not any(text.encode() in content for text in [*TEXTS, *UNLABELLED, str(model_folder("bert").parent)])
    assert len({path.stat().st_mode for path in Path("student").iterdir()}) == 1
    assert "100.0% of" in Path("student/README.md").read_text("utf-8")


def test_a_teachers_unlabelled_texts_do_not_outvote_its_examples_language(make, monkeypatch):
    monkeypatch.setattr(presets, "detect_language", lambda texts: "de" if len(texts) == len(TEXTS) else "en")
    monkeypatch.setattr(presets, "STUDENTS", {"en": "an English student", presets.SEVERAL: "a multilingual student"})
    monkeypatch.setattr(Student, "load", Mock(side_effect=InterruptedError))
    teacher = make().fit(TEXTS, LABELS, UNLABELLED)
    with pytest.raises(InterruptedError):
        teacher.distil(UNLABELLED, "student")
    assert Student.load.call_args.args[0] == "a multilingual student"


def test_the_agreement_is_that_of_the_saved_model_on_texts_that_it_never_saw(fitted, monkeypatch):
    seen = []

    def mislead(student, rows, targets, progress):
        seen.extend(student.tokenizer.decode(row["input_ids"], skip_special_tokens=True) for row in rows)
        training.start_head(student, rows, targets[:, [1, 0, 2]].float())

    monkeypatch.setattr(distilling, "train", mislead)
    with pytest.warns(UserWarning, match="often disagrees"):
        result = fitted.distil(UNLABELLED, "student")
    held_out = sorted(set(UNLABELLED) - set(seen))
    frame = pd.DataFrame({"teacher": fitted.predict(held_out), "student": [own["label"] for own in answers(held_out)]})
    agrees = frame.teacher == frame.student
    assert (result.held_out, result.agreement) == (len(held_out), pytest.approx(agrees.mean()))
    shares = {name: own.agreement for name, own in result.by_class.items() if own.texts}
    assert shares == agrees.groupby(frame.teacher).mean().to_dict()
    lengths = f"{min(map(len, held_out))} to {max(map(len, held_out))} characters"
    assert lengths in str(result) and lengths in Path("student/README.md").read_text("utf-8")


def test_near_copies_are_held_out_together():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcdefgh "), 60)) for _ in range(100)]
    held_out, rest = distilling._split([(start + text,) for text in texts for start in ("", "RE: ")], [], 2)
    assert len(held_out) == 20
    assert not {text[-60:] for (text,) in held_out} & {text[-60:] for (text,) in rest}


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "modernbert", "nli"])
def test_the_head_is_right_before_any_training(model_folder, kind):
    student = Student.load(str(model_folder(kind)), tiny.CLASSES, NOMINAL, 64, torch.device("cpu"))
    if kind == "distilbert":  # The tiny one has BERT's tokenizer.
        student.tokenizer.model_input_names = ["input_ids", "attention_mask"]
    texts, labels = [(text,) for text in TEXTS], torch.tensor(list(map(tiny.CLASSES.index, LABELS)))
    rows, targets = student.tokenized(texts), torch.eye(3)[labels]
    training.start_head(student, rows, targets)
    assert torch.equal(student.probabilities(texts).argmax(dim=1), labels)


def test_tags_get_their_own_probabilities(make):
    def tags(text):
        return [name for name, word in tiny.WORDS.items() if word in text and name != "sky"] + ["any"]

    make().fit(TEXTS, list(map(tags, TEXTS))).distil(UNLABELLED, "student")
    given = [{own["label"] for own in scores if own["score"] >= 0.5} for scores in answers(NEW, top_k=None)]
    assert given == [set(tags(text)) for text in NEW]


def test_pairs_with_numbers_as_labels(model_folder):
    numbers = {"food": 7, "sport": 3, "sky": 12}
    teacher = PromptClassifier(model_folder("roberta"), ["{text} {text_b} it was {mask}"])
    teacher.fit([("good", text) for text in TEXTS], [numbers[label] for label in LABELS])
    teacher.distil([("good", text) for text in UNLABELLED], "student", student=model_folder("roberta"))
    given = answers([{"text": "good", "text_pair": text} for text in NEW])
    assert [own["label"] for own in given] == [str(numbers[label]) for label in TRUTH]


def test_a_classifier_without_examples_can_teach(model_folder):
    teacher = PromptClassifier(model_folder("sentence"), label_words=tiny.WORDS).fit([], [], classes=tiny.CLASSES)
    texts = table(20, start=25)[0]
    with pytest.warns(UserWarning, match="class 'sky', so the student cannot learn it"):
        teacher.distil(texts[:40], "partial")
    teacher.distil(texts, "student")
    assert [own["label"] for own in answers(NEW)] == TRUTH


def test_an_interrupted_run_leaves_no_folder_and_the_next_reuses_its_work(fitted, monkeypatch, prompts_seen):
    monkeypatch.setattr(distilling, "_TEACHERS_SAMPLE", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(distilling, "model_card", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        fitted.distil(UNLABELLED, "student")
    assert [path.name for path in Path().iterdir()] == [".student.states"]
    assert len(prompts_seen) == len(UNLABELLED) + 3
    fitted.distil(UNLABELLED, "student")
    assert len(prompts_seen) == len(UNLABELLED) + 6


def test_what_cannot_work_is_refused_before_the_teacher_reads(fitted, model_folder, prompts_seen):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("Keep this.")
    with pytest.raises(FileExistsError, match="new or empty folder"):
        fitted.distil(UNLABELLED, "mine")
    with pytest.raises(ValueError, match="only 19 different texts"):
        fitted.distil([*UNLABELLED[:19] * 2, *TEXTS], "student")
    with pytest.raises(ValueError, match="cannot be within"):
        fitted.set_params(cache="student/cache").distil(UNLABELLED, "student")
    fitted.set_params(cache=None)
    with pytest.raises(ValueError, match="Choose an encoder"):
        fitted.distil(UNLABELLED, "student", student=model_folder("gpt2"))
    assert not prompts_seen and [path.name for path in Path().iterdir()] == ["mine"]


def test_the_command_exports_what_passes_its_check(fit, monkeypatch):
    import onnxruntime

    fit()
    pd.DataFrame({"id": 1, "text": ["", *UNLABELLED]}).to_csv("more.csv", index=False)
    upstream = onnx.reader_of

    def spoilt(path):
        return (lambda batch: -upstream(path)(batch)) if "int8" in path.name else upstream(path)

    monkeypatch.setattr(onnx, "reader_of", spoilt)
    said = lleinc("distil", "saved", "more.csv", "--out", "student", "--onnx")
    assert "onnx/model.onnx gives the student's answer on 100.0%" in said.stdout
    assert "1 rows have no text" in said.stderr and "model_int8.onnx was not kept" in said.stderr
    (path,) = Path("student/onnx").iterdir()
    assert b"site-packages" not in path.read_bytes()
    classify, session = pipeline("text-classification", model="student"), onnxruntime.InferenceSession(path)
    for texts in (NEW, NEW[:1]):
        (logits,) = session.run(None, dict(classify.tokenizer(texts, padding=True, return_tensors="np")))
        expected = classify.model(**classify.tokenizer(texts, padding=True, return_tensors="pt")).logits
        np.testing.assert_allclose(logits, expected.detach(), atol=1e-3)


def test_a_folder_that_is_filled_meanwhile_costs_nothing(fitted, monkeypatch):
    monkeypatch.setattr(distilling, "train", lambda *_: Path("student/mine").mkdir(parents=True))
    with pytest.raises(OSError, match="kept as .*student-2"):
        fitted.distil(UNLABELLED, "student")
    assert Path("student/mine").exists() and Path("student/student-2/model.safetensors").exists()


def test_a_failed_export_keeps_the_student(fitted, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: 1 / 0)
    with pytest.warns(UserWarning, match="without ONNX files.*division by zero"):
        assert not fitted.distil(UNLABELLED, "student", onnx=True).exports
    assert not Path("student/onnx").exists() and answers(NEW)[0]["label"] == TRUTH[0]


def test_the_card_names_the_base_model_and_its_licence_and_transformers_4_knows_the_tokenizer(fitted, model_folder):
    shutil.copytree(model_folder("bert"), "start")
    Path("start/README.md").write_text("---\nlicense: mit\n---\n")
    backend = AutoTokenizer.from_pretrained("start").backend_tokenizer
    plain = PreTrainedTokenizerFast(tokenizer_object=backend, cls_token="[CLS]", pad_token="[PAD]")
    plain.save_pretrained("start")
    fitted.distil(UNLABELLED, "student", student="start")
    card = metadata_load("student/README.md")
    assert (card["base_model"], card["license"]) == ("start", "mit")
    assert read_json("student/tokenizer_config.json")["tokenizer_class"] != "TokenizersBackend"
    assert [answer["label"] for answer in answers(NEW)] == TRUTH


def test_an_empty_folder_that_cannot_be_removed_gets_the_student(fitted, monkeypatch):
    """A container's volume is a mount point, and the folder around it may be read-only."""
    Path("volume/lost+found").mkdir(parents=True)
    inode = Path("volume").stat().st_ino
    monkeypatch.setattr(distilling, "train", lambda *_: seen.extend(Path().iterdir()))
    seen = []
    fitted.distil(UNLABELLED, "volume")
    assert seen == [Path("volume")] and Path("volume").stat().st_ino == inode
    assert Path("volume/model.safetensors").exists() and not list(Path("volume").glob(".*"))
