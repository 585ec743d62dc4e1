"""`lleinc label` through a real pseudo-terminal, and `lleinc add`."""

import json
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pexpect
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.cli import fitting
from openprompt_lleinc.cli.inputs import InputTable, SavedFolder

import tiny
from samples import CLEAN, LABELS, NEW, POOL, TEMPLATES, TEXTS, TRUTH, same
from workspace import csv_rows, lleinc, saved_rows


class Terminal:
    def __init__(self, *arguments):
        command = ["-m", "openprompt_lleinc", "label", "saved", *arguments]
        environment = {**os.environ, "PROMPT_TOOLKIT_NO_CPR": "1", "TERM": "xterm"}
        self.child = pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8", timeout=None)

    def question(self):
        """The text, and the classes in the order of their keys."""
        self.child.expect(r"(?s)Estimated \S+: (.*?)\x1b\[1m(.*?)\x1b\[0m(.*?)(?:Enter accepts|A digit chooses)")
        self.estimate, text, self.menu = self.child.match.groups()
        return text, re.findall(r"\d  (.*?)(?: \(\d+%\))?\r", self.menu)

    def press(self, keys):
        self.child.send(keys)
        return self.question()

    def quit(self):
        self.child.send("q")
        self.child.expect(pexpect.EOF)
        return self.child.wait()


def test_each_answer_is_on_disk_at_once_and_a_kill_loses_none(fit, make):
    fit()
    Path("train.csv").write_bytes(before := CLEAN.replace(",", ";").strip().encode("utf-8-sig"))
    Path("pool.txt").write_text("\n".join([*POOL, *TEXTS]))
    terminal = Terminal("pool.txt", "--into", "train.csv")
    first, pseudo_labels = terminal.question()
    assert terminal.estimate.startswith("100%")
    assert tiny.WORDS[pseudo_labels[0]] in first
    terminal.press("x\r")
    assert csv_rows("train.csv", delimiter=";")[16:] == [[first, pseudo_labels[0]]]
    assert terminal.press("u") == (first, pseudo_labels)
    assert Path("train.csv").read_bytes() == before
    skipped, _ = terminal.press("2")
    third, _ = terminal.press("s")
    terminal.press("/the moon\r\r")
    answers = [(first, pseudo_labels[1]), (third, "the moon")]
    terminal.child.kill(signal.SIGKILL)
    assert list(map(tuple, csv_rows("train.csv", delimiter=";")[16:])) == answers
    assert len({first, skipped, third, *TEXTS}) == 18

    terminal = Terminal("pool.txt", "--into", "train.csv")
    text, pseudo_labels = terminal.question()
    assert text not in (first, third)
    assert "the moon" in pseudo_labels
    assert terminal.quit() == 0
    same(PromptClassifier.load("saved"), make().fit([*TEXTS, first, third], [*LABELS, *dict(answers).values()]))


def test_a_search_asks_about_the_likeliest_texts_and_counts_what_it_finds(fit):
    fit()
    Path("pool.txt").write_text("\n".join(POOL))
    terminal = Terminal("pool.txt", "--into", "new.csv", "--find", "sky")
    texts = [terminal.question()[0]]
    assert "Found 5 of 'sky' among 15" in terminal.estimate
    texts += [terminal.press("\r")[0] for _ in range(3)]
    assert terminal.quit() == 0
    assert sorted(texts) == sorted(POOL[-4:])


def test_a_random_sample_of_tags_goes_on_where_it_stopped(fit):
    fit("train.csv", "--label-separator", ";")
    Path("pool.txt").write_text("\n".join([*POOL[:3], *POOL[:3], TEXTS[0]]))
    lleinc("suggest", "saved", "pool.txt", "--random", "--out", "all.csv")
    order, marks, _ = map(list, zip(*csv_rows("all.csv")[1:]))
    terminal = Terminal("pool.txt", "--into", "new.csv", "--random")
    _, pseudo_labels = terminal.question()
    assert pseudo_labels == ["food", "sky", "sport"] and "%" not in terminal.menu and "no tag" in terminal.menu
    terminal.press("12\r")
    terminal.press("\r")
    terminal.child.kill(signal.SIGKILL)
    assert csv_rows("new.csv")[1:] == [[order[0], marks[0], "food;sky"], [order[1], marks[1], "[]"]]
    assert "a file of its own" in lleinc("label", "saved", "pool.txt", "--into", "new.csv", status=1).stderr

    terminal = Terminal("pool.txt", "--into", "new.csv", "--random")
    assert [terminal.question()[0], *(terminal.press("s")[0] for _ in range(4))] == order[2:]
    assert terminal.quit() == 0
    assert {(order[0], ("food", pseudo_labels[1])), (order[1], ())} <= {
        (text, tuple(tags)) for text, tags in saved_rows()
    }


def test_a_random_sample_is_labelled_without_the_guesses_and_counted_whatever_was_skipped(fit):
    fit()
    Path("pool.txt").write_text("\n".join(POOL))
    terminal = Terminal("pool.txt", "--into", "new.csv", "--random")
    text, classes = terminal.question()
    assert terminal.press("\r")[0] == text
    for row in range(12):
        truth = next(name for name, word in tiny.WORDS.items() if word in text)
        text, _ = terminal.press("s" if row == 3 else str(classes.index(truth) + 1))
    assert terminal.quit() == 0
    assert "1 rows that were drawn have no label" in lleinc("count", "saved", "pool.txt", "--sample", "new.csv").stderr


def test_answers_that_join_the_training_table_stay_out_of_the_estimate(fit):
    fit()
    Path("pool.txt").write_text("\n".join(POOL))
    terminal = Terminal("pool.txt", "--into", "train.csv")
    terminal.question()
    terminal.press("\r")
    terminal.child.kill(signal.SIGKILL)
    assert "Suggested examples are not typical" in fit("train.csv", "--force").stdout


def test_a_key_counts_only_once_its_text_is_on_the_screen(fit):
    fit()
    Path("pool.txt").write_text("\n".join(POOL))
    terminal = Terminal("pool.txt", "--into", "new.csv")
    terminal.child.send("\r\r\r2")  # while it loads
    text, pseudo_labels = terminal.question()
    terminal.press("3\r\r")
    assert terminal.quit() == 0
    assert csv_rows("new.csv")[1:] == [[text, "most useful", pseudo_labels[2]]]


def test_it_starts_from_names_alone_and_keeps_the_other_columns_and_inert_text(fit, model_folder):
    flags = [part for name in tiny.WORDS.values() for part in ("--class", name)]
    lleinc("fit", "--out", "saved", "--model", model_folder("roberta"), "--template", TEMPLATES[0], *flags)
    pd.DataFrame({"id": ["007", "8"], "message": ["=bread \x1b[2J", "a goal"]}).to_csv("pool.csv", index=False)
    terminal = Terminal("pool.csv", "--into", "new/train.csv")
    shown = [terminal.question()[0], terminal.press("/BREAD\r")[0]]
    assert sorted(shown) == ["'=bread \\x1b[2J", "a goal"]
    terminal.child.send("/bread\r")
    terminal.child.expect("(?s)No text is left.*2 answers were added.*Saved to saved")
    header, *rows = csv_rows("new/train.csv")
    assert header == ["id", "message", "drawn_from", "label"]
    assert sorted(rows) == [["007", "'=bread \x1b[2J", "most useful", "bread"], ["8", "a goal", "most useful", "bread"]]
    assert saved_rows() == [(text, label) for _, text, _, label in rows]


@pytest.mark.parametrize(
    ("into", "message"), [("new.xlsx", "must be a .csv"), ("pool.csv", "is the input"), ("new.csv", "needs a terminal")]
)
def test_what_cannot_be_labelled_says_why(fit, into, message):
    fit()
    pd.DataFrame({"text": NEW}).to_csv("pool.csv", index=False)
    assert message in lleinc("label", "saved", "pool.csv", "--into", into, status=1).stderr
    assert not list(Path().glob("new.*"))


def test_add_equals_a_fresh_fit_and_keeps_the_settings(fit, make):
    fit("train.csv", "--max-novelty", 0.9)
    pd.DataFrame({"text": [*NEW, TEXTS[0], "a"], "label": [*TRUTH, "FOOD", None]}).to_excel("more.xlsx", index=False)
    assert "9 of the 10 rows are new" in lleinc("add", "saved", "more.xlsx").stderr
    same(loaded := PromptClassifier.load("saved"), make().fit(TEXTS + NEW, LABELS + TRUTH), POOL)
    assert loaded.max_novelty == 0.9


def test_add_reads_a_csv_files_digits_as_the_classifiers_numbers(fit):
    records = [json.dumps({"text": text, "label": tiny.CLASSES.index(label)}) for text, label in zip(TEXTS, LABELS)]
    Path("train.jsonl").write_text("\n".join(records))
    fit("train.jsonl")
    Path("more.csv").write_text(f"text,label\n{NEW[0]},0\n{NEW[-1]},7\n")
    lleinc("add", "saved", "more.csv")
    assert saved_rows()[15:] == [(NEW[0], 0), (NEW[-1], 7)]
    Path("more.csv").write_text(f"text,label\n{NEW[1]},food\n")
    assert "'food' cannot be one" in lleinc("add", "saved", "more.csv", status=1).stderr
    assert len(saved_rows()) == 17


def test_add_teaches_a_classifier_of_names_alone_its_columns_and_that_texts_are_pairs(fit, model_folder):
    lleinc("fit", "--out", "saved", "--model", model_folder("roberta"), "--class", "food", "--class", "sky")
    pd.DataFrame({"subject": "it", "body": TEXTS, "text_b": "the", "team": LABELS}).to_csv("a.csv", index=False)
    lleinc("add", "saved", "a.csv", "--text-column", "subject", "--text-column", "body", "--label-column", "team")
    assert saved_rows()[0] == ([f"it\n{TEXTS[0]}", "the"], "food")
    assert "15 of these texts are among the training examples" in lleinc("evaluate", "saved", "a.csv").stderr


def test_a_change_that_is_made_while_someone_labels_is_kept(fit):
    fit("train.csv", "--threshold", 0.1)
    Path("pool.txt").write_text("\n".join(POOL))
    terminal = Terminal("pool.txt", "--into", "new.csv", "--encoding", "cp1252")
    text, pseudo_labels = terminal.question()
    for name, refusal in [("unsure", "no class may be called"), ("月", "cannot hold")]:
        terminal.child.send(f"/{name}\r")
        terminal.child.expect(refusal)
        assert terminal.question()[0] == text
    terminal.press("\r")
    Path("more.csv").write_text(f"text,label\n{NEW[0]},jobs\n")
    lleinc("add", "saved", "more.csv")
    assert terminal.quit() == 1
    assert "run this command again" in terminal.child.before
    terminal = Terminal("pool.txt", "--into", "new.csv")
    terminal.question()
    assert terminal.quit() == 0
    assert saved_rows()[15:] == [(NEW[0], "jobs"), (text, pseudo_labels[0])]


def test_two_additions_at_once_both_count(fit):
    fit()
    for number in (0, 1):
        Path(f"{number}.csv").write_text(f"text,label\n{NEW[number]},food\n")
    with ThreadPoolExecutor(2) as pool:
        folder = SavedFolder(Path("saved"), None, None, None)
        list(pool.map(fitting.add, [folder] * 2, [InputTable(Path(f"{number}.csv")) for number in (0, 1)]))
    assert sorted(text for text, _ in saved_rows()[15:]) == sorted(NEW[:2])


def test_a_file_that_an_answer_would_spoil_is_refused(fit):
    fit()
    Path("pool.jsonl").write_text('{"text": "bread"}')
    Path("old.csv").write_text("text,author\na,ann\nb,ann\nc,bob\nd,bob\n")
    said = lleinc("label", "saved", "pool.jsonl", "--into", "old.csv", status=1)
    assert "Is 'author' the column of labels" in said.stderr


def test_what_was_written_with_an_escape_is_known_when_it_comes_back(fit):
    Path("signs.csv").write_text(CLEAN.replace(",food", ",+ve") + f"{NEW[0]},'+ve\n")
    fit("signs.csv")
    assert {label for _, label in saved_rows()} == {"+ve", "sky", "sport"}
    Path("pool.txt").write_text("@acme bread\n\t\n=goal")
    for _ in range(2):
        lleinc("suggest", "saved", "pool.txt", "--count", 1, "--out", "next.csv", "--force")
        pd.read_csv("next.csv").assign(label="sky").to_csv("next.csv", index=False)
        lleinc("add", "saved", "next.csv")
    assert sorted(text for text, _ in saved_rows()[16:]) == ["'=goal", "'@acme bread"]


def test_a_class_that_is_spelt_with_an_escape_keeps_it(fit):
    signed = pd.DataFrame({"text": TEXTS, "label": [label.replace("food", "'+ve") for label in LABELS]})
    signed.to_json("signs.jsonl", orient="records", lines=True)
    signed.to_csv("signs.csv", index=False)
    fit("signs.jsonl")
    assert saved_rows()[0][1] == "'+ve"
    assert "Accuracy: 100.0%" in lleinc("evaluate", "saved", "signs.csv").stdout


def test_tags_that_would_be_misread_are_named(fit):
    fit()
    Path("more.csv").write_text(f'text,label\n{NEW[0]},"food,sky"\n')
    assert "--label-separator ','" in lleinc("add", "saved", "more.csv", status=1).stderr
    assert "Fit it again with tags" in lleinc("add", "saved", "more.csv", "--label-separator", ",", status=1).stderr
    pd.DataFrame({"text": TEXTS, "label": [[own] for own in LABELS]}).to_json(
        "tags.jsonl", orient="records", lines=True
    )
    fit("tags.jsonl", "--force", "--tags")
    for command in ("add", "evaluate"):
        assert "--label-separator" in lleinc(command, "saved", "more.csv", status=1).stderr
    assert "--label-separator ','" in lleinc("add", "saved", "more.csv", "--label-separator", ";").stderr
    names = "--class", "food", "--class", "sky"
    assert "need a table" in lleinc("fit", "--out", "new", *names, "--label-separator", ",", status=1).stderr


def test_on_a_scale_of_digits_each_level_is_its_own_key(fit):
    levels = {"food": 0, "sport": 3, "sky": 5}
    pd.DataFrame({"text": TEXTS, "label": map(levels.get, LABELS)}).to_csv("scale.csv", index=False)
    fit("scale.csv", "--order", "0,3,5")
    Path("pool.txt").write_text("\n".join(POOL))
    terminal = Terminal("pool.txt", "--into", "new.csv")
    assert terminal.question()[1] == ["0", "3", "5"]
    terminal.press("5")
    terminal.press("0")
    assert terminal.quit() == 0
    assert pd.read_csv("new.csv").label.tolist() == [5, 0]
