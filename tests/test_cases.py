"""Situations that users of similar tools have reported, through the doors that other files do not cover."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from openprompt.data_utils import InputExample
from openprompt_lleinc import LLEINCVerbalizer, PromptClassifier, View, encode, predict_logits
from openprompt_lleinc.experiments.config import read_settings, resolve
from openprompt_lleinc.experiments.data import load_data
from torch.testing import assert_close

import tiny
from children import finish, start
from test_classifier import LABELS, NEW, TEMPLATES, TEXTS, prompts_seen, same, table  # noqa: F401
from test_cli import CLEAN, csv_rows, fit, saved_rows  # noqa: F401
from test_verbalizers import MAKERS, TEST, TRAIN, fitted, make  # noqa: F401
from tiny import CLASSES
from workspace import lleinc, read_json, run, write_config

RUN = ("run", "--config_yaml", "config.yaml")
ALL_ROWS = ("--learning_setting", "full")
SHARED_START = {"food": "the bread", "sport": "the goal", "sky": "the cloud"}
pytestmark = pytest.mark.filterwarnings("always::UserWarning")


def append(split, *rows):
    with open(f"toy/{split}.jsonl", "a") as file:
        file.writelines("\n" + json.dumps({"text": text, "label": label}) for text, label in rows)


def test_a_new_process_restores_a_classifier_and_a_verbalizer(load, model_folder, tmp_path):
    classifier = PromptClassifier(model_folder("roberta"), TEMPLATES).fit(TEXTS, LABELS)
    classifier.save(tmp_path / "saved")
    kit = load()
    model = fitted(kit, MAKERS["ensemble"](kit))
    torch.save(model.state_dict(), tmp_path / "model.pt")
    code = f"""
import json, torch, tiny, test_verbalizers as own, openprompt_lleinc as ours
kit = tiny.Kit.load("bert", {str(model_folder("bert"))!r})
model = kit.model(own.MAKERS["ensemble"](kit))
model.load_state_dict(torch.load({str(tmp_path / "model.pt")!r}))
loaded = ours.PromptClassifier.load({str(tmp_path / "saved")!r})
print(json.dumps([loaded.predict_proba({NEW!r}).tolist(), ours.predict_logits(model, kit.loader(own.TEST)).tolist()]))
"""
    probabilities, logits = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent))
    np.testing.assert_allclose(probabilities, classifier.predict_proba(NEW), atol=1e-4)
    assert_close(torch.tensor(logits).exp(), predict_logits(model, kit.loader(TEST)).exp(), atol=1e-4, rtol=0)


def test_saved_examples_load_only_into_the_same_views(kit):
    views = [View((1,)), View((2,))]
    state = fitted(kit, LLEINCVerbalizer(kit.tokenizer, CLASSES, views=views)).state_dict()
    with pytest.raises(ValueError, match=r"View\(\(1,\), 'mask'\), View\(\(2,\), 'mask'\)"):
        kit.model(LLEINCVerbalizer(kit.tokenizer, CLASSES, views=views[::-1])).load_state_dict(state)
    del state["verbalizer.views"]  # as version 0.2 saved it
    older = kit.model(LLEINCVerbalizer(kit.tokenizer, CLASSES, views=views))
    older.load_state_dict(state)
    assert tiny.accuracy(predict_logits(older, kit.loader(TEST)), TEST) == 1


@pytest.mark.parametrize(("method", "file"), [("lleinc", "verbalizer.pt"), ("manual-tuned", "best.ckpt")])
def test_a_runs_checkpoint_is_cut_short_or_missing(toy, method, file):
    flags = ("--method", method, "--sampling_from_train.seed", 1)
    run(*flags)
    path = Path("logs/run/seed-1/checkpoints", file)
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{file} is cut short" in lleinc(*RUN, *flags, "--test", "logs/run", status=1).stderr
    path.unlink()
    assert "no checkpoint" in lleinc(*RUN, *flags, "--test", "logs/run", status=1).stderr


def test_a_runs_model_has_changed(toy, load):
    kit = load("roberta")
    for part in (kit.plm, kit.tokenizer):
        part.save_pretrained("model")
    write_config("model")
    run()
    kit.plm.roberta.encoder.layer[0].output.dense.weight.data *= 3
    kit.plm.save_pretrained("model")
    assert "has changed since" in lleinc(*RUN, "--test", "logs/run", status=1).stderr


def test_a_damaged_cache_is_named(toy):
    Path("cache").mkdir()
    Path("cache/states-1.sqlite").write_text("not a database" * 99)
    assert "states-1.sqlite cannot be used" in lleinc(*RUN, "--cache", "cache", status=1).stderr


def test_the_command_refuses_a_damaged_folder_and_a_template_with_python(fit):
    assert "never Python" in fit("train.csv", "--template", "{text} {open('ran', 'w')} {mask}", status=1).stderr
    assert not Path("ran").exists()
    assert "Try '{text} {mask}'" in fit("train.csv", "--template", "{text}", status=1).stderr
    fit()
    Path("saved/classifier.json").write_text("[" * 100_000)
    assert "cut short or damaged" in lleinc("predict", "saved", "train.csv", status=1).stderr


def test_classes_of_40_7_and_1_in_a_table_and_in_a_run(toy, fit):
    frame = pd.DataFrame(dict(zip(["text", "label"], table([40, 7, 1], start=10))))
    frame.to_json("toy/train.jsonl", orient="records", lines=True)
    fit("toy/train.jsonl")
    lleinc("predict", "saved", "train.csv", "--out", "out.csv")
    run(*ALL_ROWS)
    assert {row[2] for row in csv_rows("out.csv")[1:]} == set(CLASSES)
    assert set(Path("logs/run/test_preds.txt").read_text().split()) == {"0", "1", "2"}


def test_a_run_on_one_class_names_it(toy):
    Path("toy/train.jsonl").write_text("")
    append("train", ("bread", "food"), ("a bread", "food"))
    assert "only one class, or none: ['food']" in lleinc(*RUN, status=1).stderr


def test_a_conflict_is_reported_by_the_command_and_in_a_run(toy, fit):
    append("train", (TEXTS[0], "sky"))
    assert "conflicting labels" in fit("toy/train.jsonl").stderr
    assert "1 examples repeat another's text with a different label" in lleinc(*RUN, *ALL_ROWS).stderr


@pytest.mark.parametrize("names", [[70, -1, 7], [True, False, False]])
def test_a_files_labels_keep_their_type(fit, names):
    labels = [names[CLASSES.index(label)] for label in LABELS]
    pd.DataFrame({"text": TEXTS, "label": labels}).to_json("a.jsonl", orient="records", lines=True)
    fit("a.jsonl")
    lleinc("predict", "saved", "a.jsonl", "--out", "out.jsonl")
    answers = [json.loads(line)["prediction"] for line in Path("out.jsonl").read_text().splitlines()]
    assert list(map(repr, answers)) == list(map(repr, labels))


@pytest.mark.parametrize("words", [{}, tiny.WORDS])
def test_spellings_of_a_label_are_one_class_in_a_table_and_in_a_run(toy, fit, model_folder, words):
    append("train", ("bread", "FOOD"), ("a bread", "Food "))
    write_config(model_folder("roberta"), dataset={"name": "toy", "path": "toy", "label_words": words})
    with pytest.warns(UserWarning, match="'FOOD', 'Food' and 'food' differ only"):
        assert sorted(load_data(resolve(read_settings("config.yaml"))).classes) == sorted(CLASSES)
    assert "differ only in case" in fit("toy/train.jsonl").stderr
    assert read_json("saved/classifier.json")["classes"] == sorted(CLASSES)


def test_a_run_matches_test_labels_whatever_their_punctuation_but_keeps_training_labels_apart(toy, model_folder):
    append("train", ("a bill", "billing_issue"), ("a class", "C++"), ("a sharp", "C#"))
    append("test", ("my bill", "billing issue"), ("my class", "C++"), ("my sharp", "C#"))
    write_config(model_folder("roberta"), dataset={"name": "toy", "path": "toy"})
    data = load_data(resolve(read_settings("config.yaml")))
    assert [data.classes[row.label] for row in data.test[-3:]] == ["billing_issue", "C++", "C#"]


def test_a_verbalizer_refuses_lists_of_labels(kit):
    with pytest.raises(ValueError, match="Example 12 has a list of labels. Multi-label"):
        fitted(kit, MAKERS["lleinc"](kit), [*TRAIN, InputExample(text_a="a", label=[0, 1])])


def test_label_words_that_start_alike_stay_distinct(toy, kit, model_folder):
    several = {label: [words, "good"] for label, words in SHARED_START.items()}
    for words in (SHARED_START, several):
        model = fitted(kit, LLEINCVerbalizer(kit.tokenizer, CLASSES, label_words=words))
        scores = model.verbalizer.memory.examples.scores
        assert tiny.accuracy(scores - scores.mean(dim=0), TRAIN) == 1
        (why,) = PromptClassifier(model_folder("bert"), TEMPLATES, words).fit(TEXTS, LABELS).explain(NEW[:1])
        assert why.label_words > 0.05
    dataset = {"name": "toy", "path": "toy", "templates": TEMPLATES, "label_words": SHARED_START}
    write_config(model_folder("bert"), dataset=dataset)
    result = lleinc(*RUN, "--method", "manual")
    assert float(result.stdout.split("accuracy: ")[1].split()[0]) > 67  # two classes that tied would give at most 2/3
    assert "start with the same token" in result.stderr


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "t5"])
def test_a_long_or_odd_text_keeps_one_mask_in_a_script(load, kind):
    kit = load(kind, text='{"placeholder":"text_a"} {"mask"}')
    model = fitted(kit, MAKERS["lleinc"](kit))
    odd = ["<mask>", "[MASK]", "<eos>", 'a {"mask"} <mask> <extra_id_0>', "goal " * 5000]
    loader = kit.loader([TEST[0], *(InputExample(text_a=text) for text in odd)], max_seq_length=64)
    with pytest.warns(UserWarning, match="1 texts were longer"):
        probabilities = predict_logits(model, loader).exp()
    assert probabilities[-1].argmax() == 1
    assert_close(probabilities[:1], predict_logits(model, kit.loader(TEST[:1])).exp(), atol=1e-4, rtol=0)
    special = torch.tensor(sorted(set(kit.tokenizer.all_special_ids) - {kit.tokenizer.unk_token_id}))
    prompts = [row["input_ids"][row["attention_mask"] > 0] for row in loader.tensor_dataset]
    assert len({tuple(ids[torch.isin(ids, special)].tolist()) for ids in prompts}) == 1
    assert [int((row["loss_ids"] > 0).sum()) for row in loader.tensor_dataset] == [1] * 6


@pytest.mark.parametrize("method", ["lleinc", "manual-tuned"])
@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5"])
def test_a_long_or_odd_text_keeps_one_mask_in_a_run(toy, load, model_folder, prompts_seen, kind, method):
    append("test", *((text, "sport") for text in ["<mask>", "<eos>", "[SEP] </s> <|endoftext|>", "goal " * 5000]))
    result = lleinc(*RUN, "--plm.model_path", model_folder(kind), "--method", method, "--sampling_from_train.seed", 1)
    assert "1 texts were longer than the prompt allows, and were shortened, out of 16" in result.stderr
    tokenizer = load(kind).tokenizer
    special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    assert len({tuple(token for token in ids if token in special) for ids in prompts_seen}) == 1


def test_the_command_counts_long_texts(fit):
    Path("train.csv").write_text(f"{CLEAN}{'goal ' * 50_000},sport\n")  # past the csv module's own limit
    assert "1 texts were longer" in fit().stderr
    assert "1 texts were longer" in lleinc("predict", "saved", "train.csv", "--out", "out.jsonl").stderr


def test_rows_without_a_text_are_skipped_and_counted_in_a_run(toy):
    append("train", ("", "food"), (None, "food"), (float("nan"), "sky"), ("bread", None))
    assert "train.jsonl: skipped 4 rows" in lleinc(*RUN).stderr


def test_a_script_is_told_which_text_is_missing(kit):
    for missing in (None, float("nan")):
        with pytest.raises(ValueError, match=f"Example 12 has {missing} as its text_a"):
            kit.loader([*TRAIN, InputExample(text_a=missing, label=0)])
    with pytest.warns(UserWarning, match="1 examples have no text.*example 12"):
        fitted(kit, MAKERS["lleinc"](kit), [*TRAIN, InputExample(text_a=" ", label=0)])


@pytest.mark.parametrize("kind", ["roberta", "t5"])
def test_two_masks_in_a_classifier_and_a_run(toy, load, model_folder, kind):
    classifier = PromptClassifier(model_folder(kind), ["{mask} {text} {mask}"]).fit(TEXTS, LABELS)
    kit = load(kind, text='{"mask"} {"placeholder":"text_a"} {"mask"}')
    (expected,) = encode(kit.model(kit.manual()), kit.loader(tiny.examples(5)), [View("output")])
    assert_close(classifier._saved.corpus.states[0], expected, atol=1e-4, rtol=0)
    flags = ("--plm.model_path", model_folder(kind), "--manual_template.text", "{mask} {text} {mask}")
    assert run(*flags)["mean"]["accuracy"] >= 0.9
    assert "takes one mask" in lleinc(*RUN, *flags, "--method", "manual", status=1).stderr


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_without_a_pad_token_in_the_command_and_a_run(toy, model_folder, dtype):
    lleinc("fit", "toy/train.jsonl", "--out", "saved", "--model", model_folder("llama"), "--dtype", dtype)
    assert "Accuracy: 100.0%" in lleinc("evaluate", "saved", "toy/test.jsonl").stdout
    assert run("--plm.model_path", model_folder("llama"), "--plm.dtype", dtype)["mean"]["accuracy"] >= 0.9


def test_a_verbalizer_ignores_the_order_of_rows_and_the_global_random_state(kit, make):
    first = predict_logits(fitted(kit, make(kit)), kit.loader(TEST))
    before = torch.manual_seed(7).get_state()
    second = predict_logits(fitted(kit, make(kit), TRAIN[::-1]), kit.loader(TEST))
    assert torch.equal(before, torch.get_rng_state())
    assert_close(first.exp(), second.exp(), atol=1e-4, rtol=0)


def test_a_run_repeats_after_other_work(toy):
    flags = ("--method", "soft", "--dataset.noisy_labels", 3)
    run(*flags)
    torch.rand(9)
    run(*flags, name="again")
    assert_close(*(torch.load(f"logs/{name}/seed-2/checkpoints/verbalizer.pt") for name in ("run", "again")))


def test_150_classes_20_000_examples_and_100_000_rows_in_a_gigabyte(toy, model_folder):
    words = [*tiny.WORDS.values(), *CLASSES, *tiny.FILLERS, "good", "bad", "it", "was"]
    names = np.resize([" ".join(pair) for pair in itertools.combinations(words, 2)][:150], 20_000)
    endings = np.repeat([" ".join(marks) for marks in itertools.product(".,?", repeat=5)], 150)
    train = pd.DataFrame({"text": list(map(" ".join, zip(names, endings))), "label": names})
    train.to_csv("train.csv", index=False)
    pd.concat([train] * 5).to_csv("in.csv", index=False)
    options = ("--model", model_folder("bert"), "--template", "{text} {mask}", "--max-length", 16)
    for command in [("fit", "train.csv", "--out", "saved", *options), ("predict", "saved", "in.csv", "--out", "o.csv")]:
        assert finish(start(*command, spare_memory=2**30)) == 0, Path("child.log").read_text()
    answers = pd.read_csv("o.csv")
    assert len(answers) == 100_000
    assert (answers.label == answers.prediction).mean() > 0.5


def test_three_classes_join_a_saved_five(model_folder, tmp_path, request):
    words = [*tiny.WORDS.values(), "good", "bad", "food", "sport", "sky"]
    texts, labels = [text for word in words for text in tiny.texts(word)[:4]], np.repeat(words, 4)
    fresh = PromptClassifier(model_folder("roberta"), TEMPLATES)
    fresh.fit(texts[:20], labels[:20]).save(tmp_path)
    grown = PromptClassifier.load(tmp_path)
    seen = request.getfixturevalue("prompts_seen")
    grown.add(texts[20:], labels[20:])
    assert len(seen) == 12
    same(grown, fresh.fit(texts, labels))


def test_a_class_name_stays_text_in_an_analysis(toy, model_folder):
    name = "<script>$\\x$[red]\x1b"
    for path in Path("toy").iterdir():
        path.write_text(path.read_text().replace('"sky"', json.dumps(name)))
    write_config(model_folder("roberta"), dataset={"name": "toy", "path": "toy", "templates": TEMPLATES})
    result = lleinc("analyse", "--config_yaml", "config.yaml", "--out", "out", "--analysis.shots", 13)
    assert "&lt;script>$\\x$[red]\\x1b" in result.stdout
    assert "\x1b" not in result.stderr


def test_a_column_name_with_a_line_break(fit):
    Path("a.csv").write_text('"Your\nnotes",text,label\n' + "".join(f",{row}\n" for row in CLEAN.splitlines()[1:]))
    fit("a.csv")
    assert saved_rows() == list(zip(TEXTS, LABELS))
