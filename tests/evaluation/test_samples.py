"""Samples that are not what a count needs, and what becomes of them."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.evaluation.random_samples import unlike_column, unsampled_stretch
from scipy.stats import binomtest

import tiny
from workspace import csv_rows, lleinc

STARTS = [" ".join(words) for words in itertools.permutations(tiny.FILLERS, 3)]


def rows_of(labels, start=0):
    texts = [f"{STARTS[start + number]}" + f" {tiny.WORDS[label]}" * 4 for number, label in enumerate(labels)]
    return pd.DataFrame({"text": texts, "truth": labels})


EARLY = rows_of(["food"] * 135 + ["sky"] * 15).sample(frac=1, random_state=0)
LATE = rows_of(["food"] * 60 + ["sky"] * 90, start=150).sample(frac=1, random_state=0)
BOTH = pd.concat([EARLY, LATE], ignore_index=True)
COUNT = "count", "saved", "in.csv", "--out", "shares.csv", "--sample"


def write(rows):
    rows.drop(columns="truth").to_csv("in.csv", index=False)


def draw(*flags, out="sample.csv"):
    """The sample, once someone has coded it."""
    lleinc("suggest", "saved", "in.csv", "--random", "--out", out, *flags)
    sheet = pd.read_csv(out)
    sheet["label"] = sheet.text.map(dict(zip(BOTH.text, BOTH.truth)))
    sheet.to_csv(out, index=False)
    return sheet


def sky(name="sample.csv", *flags):
    lleinc(*COUNT, name, *flags)
    return pd.read_csv("shares.csv", index_col="class").loc["sky"]


@pytest.fixture
def saved(fit):
    fit()
    write(EARLY)


def test_a_sample_is_tied_to_its_rows_and_can_be_extended(saved):
    first = draw("--count", 40)
    write(BOTH)
    assert "--extend sample.csv" in lleinc(*COUNT, "sample.csv", status=1).stderr
    lleinc("suggest", "saved", "in.csv", "--random", "--extend", "sample.csv", "--out", "peek.csv")
    peek = pd.read_csv("peek.csv")
    assert peek.label[:40].tolist() == first.label.tolist() and peek.label[40:].isna().all()
    assert set(peek.text[40:]) <= set(LATE.text) and 25 < len(peek) - 40 < 60
    draw("--extend", "sample.csv", out="larger.csv")
    counted = sky("larger.csv")
    assert counted.low <= 0.35 <= counted.high


def test_a_sample_serves_its_table_sorted_or_a_part_of_it(saved, fitted):
    sheet = draw("--count", 60)
    whole = sky()
    write(EARLY.sort_values("text"))
    sheet.sort_values("label").rename(columns={"drawn_from": "Drawn From "}).to_csv("sample.csv", index=False)
    assert "cannot be checked" not in lleinc(*COUNT, "sample.csv").stdout
    assert sky().tolist() == pytest.approx(whole.tolist(), abs=2e-4)
    write(EARLY[75:])
    within = sheet[sheet.text.isin(EARLY.text[75:])]
    expected = fitted.count(EARLY.text[75:], within.text, within.label).loc["sky"]
    assert sky().tolist() == pytest.approx(expected.tolist(), abs=2e-4)


def test_a_sample_of_the_rest_is_tied_to_the_rows_that_were_unread(saved):
    sheet = draw("--rest", "--count", 40)
    write(BOTH)
    assert "--random --rest --extend" in lleinc(*COUNT, "sample.csv", status=1).stderr
    write(EARLY)
    lleinc("add", "saved", "sample.csv")
    assert sky().found == (sheet.label == "sky").sum()
    EARLY[~EARLY.text.isin(sheet.text)][:9].rename(columns={"truth": "label"}).to_csv("found.csv", index=False)
    lleinc("add", "saved", "found.csv")
    assert "now only 141 are unread" in lleinc(*COUNT, "sample.csv", status=1).stderr


@pytest.mark.parametrize("way", ["blank", "deleted", "own draw"])
def test_a_sample_in_which_only_the_hits_are_marked_stops(saved, way):
    sheet = draw("--count", 80)
    marked = sheet.assign(label=sheet.label.where(sheet.label == "sky"))
    marked = {"blank": marked, "deleted": marked.dropna(), "own draw": marked.drop(columns="drawn_from")}[way]
    marked.to_csv("sample.csv", index=False)
    assert "needs a label for every row" in lleinc(*COUNT, "sample.csv", status=1).stderr
    assert sky("sample.csv", "--untagged", "skip").low <= 0.1


def test_a_few_skipped_rows_widen_the_interval_and_an_early_stop_only_shrinks_the_sample(saved):
    draw("--count", 40, out="small.csv")
    sheet = draw("--count", 80)
    whole = sky()
    sheet.drop(sheet.index[sheet.label == "sky"][:4]).to_csv("skipped.csv", index=False)
    skipped = sky("skipped.csv")
    assert skipped.low < whole.low and skipped.high == pytest.approx(whole.high, abs=0.03)
    sheet.assign(label=sheet.label[:40]).to_csv("half.csv", index=False)
    assert sky("half.csv", "--untagged", "skip").tolist() == sky("small.csv").tolist()


def test_a_table_whose_rows_have_rolled_over_needs_its_sample_extended(saved):
    draw("--count", 60)
    write(pd.concat([EARLY[50:], LATE[:50]]))
    assert "--extend sample.csv" in lleinc(*COUNT, "sample.csv", status=1).stderr


def test_coders_votes_on_a_sample_go_by_the_majority(saved):
    sheet = draw("--count", 40)
    whole = sky()
    dissent = sheet.assign(label=["sport"] * 8 + sheet.label[8:].tolist())
    pd.concat([dissent, sheet, sheet]).sort_values("label").to_csv("three.csv", index=False)
    assert sky("three.csv").tolist() == pytest.approx(whole.tolist(), abs=2e-4)


def test_a_tied_vote_favours_no_coder_and_no_order_of_rows(saved):
    sheet = draw("--count", 150)
    both = pd.concat([sheet.assign(label="sky"), sheet.assign(label="food")])
    both.to_csv("two.csv", index=False)
    assert "150 rows of the sample have a tied vote" in lleinc(*COUNT, "two.csv").stderr
    share = sky("two.csv").share
    assert binomtest(round(150 * share), 150).pvalue > 0.01
    both[::-1].drop(columns="drawn_from").to_csv("own.csv", index=False)
    assert sky("own.csv").share == share
    assert PromptClassifier.load("saved").count(EARLY.text, both.text, both.label).share["sky"] == pytest.approx(
        share, abs=1e-4
    )


def test_an_extended_sample_keeps_every_coders_place_in_the_draw(saved):
    sheet = draw("--count", 30)
    both = pd.concat([sheet, sheet[:10]], ignore_index=True)
    both.to_csv("two.csv", index=False)
    larger = draw("--count", 45, "--extend", "two.csv", out="larger.csv")
    assert larger.drawn_from.tolist() == [*both.drawn_from, *draw("--count", 45, "--force").drawn_from[30:]]


@pytest.mark.parametrize("way", ["blank", "deleted", "unfinished"])
def test_a_sample_of_only_the_hits_judges_nothing_but_an_unfinished_one_does(saved, way):
    sheet = draw("--count", 120)
    is_kept = sheet.index < 40 if way == "unfinished" else (sheet.label == "sky") | (sheet.index < 20)
    kept = sheet[is_kept] if way == "deleted" else sheet.assign(label=sheet.label.where(is_kept))
    kept.to_csv("sample.csv", index=False)
    assert ("were drawn at random, in this mix" in lleinc("add", "saved", "sample.csv").stdout) == (way == "unfinished")


def test_a_few_random_rows_do_not_make_picked_examples_show_a_mix(fit):
    rows_of(["food", "sky"] * 50, start=200).rename(columns={"truth": "label"}).to_csv("train.csv", index=False)
    fit()
    write(EARLY)
    draw("--count", 15)
    lleinc("add", "saved", "sample.csv")
    assert "how common each class is" in lleinc("predict", "saved", "in.csv", "--precision", 0.8, status=1).stderr
    draw("--count", 20, "--extend", "sample.csv", out="larger.csv")
    said = lleinc("add", "saved", "larger.csv").stdout
    assert "the 20 examples that were drawn" in said and "Give this one as --class-mix" in said


def test_coders_see_no_earlier_answer_and_their_own_is_counted(saved):
    write(EARLY.assign(label="sky", gpt="Sky", prediction="sky", confidence=0.9, month="May"))
    lleinc("suggest", "saved", "in.csv", "--random", "--count", 40, "--out", "sample.csv")
    header, first, *_ = csv_rows("sample.csv")
    assert (header, first[-1]) == (["text", "month", "drawn_from", "label"], "")
    assert "Fill in the column 'label'" in lleinc(*COUNT, "sample.csv", status=1).stderr
    sheet = draw("--count", 40, "--show-answers")
    assert set(sheet.earlier_label) == {"sky"}
    assert sky().high < 0.3

    sheet.assign(human=sheet.label, label=None).to_csv("sample.csv", index=False)
    assert "under 'gpt', 'human'" in lleinc(*COUNT, "sample.csv", status=1).stderr
    assert sky("sample.csv", "--label-column", "human").high < 0.3


def test_suggested_rows_that_were_coded_beside_earlier_answers_stop(saved):
    write(EARLY.assign(label="sky"))
    lleinc("suggest", "saved", "in.csv", "--out", "next.csv")
    pd.read_csv("next.csv").assign(mine="food")[["text", "mine", "label", "drawn_from"]].to_csv("next.csv", index=False)
    assert "under 'mine'" in lleinc("add", "saved", "next.csv", status=1).stderr


def test_a_sample_that_is_unlike_the_texts_is_refused(fitted):
    picked = pd.concat([EARLY[EARLY.truth == label][::step] for label, step in (("food", 9), ("sky", 1))])
    suggested = BOTH[BOTH.text.isin(fitted.suggest(BOTH.text, 30))]
    drifting = rows_of(["food", "sky", "food"] * 10 + ["food"] * 120 + ["food", "sky", "sky"] * 50)
    for rows, sample, message in (
        (EARLY, picked, "unlike the texts"),
        (BOTH, suggested, "that the classifier suggested"),
        (BOTH, EARLY.sample(40, random_state=0), "no row from a stretch"),
        (drifting, drifting[:9], "order is not random"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted.count(rows.text, sample.text, sample.truth)


def test_the_first_rows_of_a_shuffled_file_and_a_sample_by_groups_are_counted(fitted):
    assert fitted.count(EARLY.text, EARLY.text[:40], EARLY.truth[:40]).loc["sky"].high < 0.25
    sample = pd.concat([EARLY.sample(10, random_state=0), LATE.sample(90, random_state=0)])
    shares = fitted.count(BOTH.text, sample.text, sample.truth, by=["early"] * 150 + ["late"] * 150).share
    assert (shares["early", "sky"], shares["late", "sky"]) == pytest.approx((0.1, 0.6), abs=0.05)


def test_equal_numbers_that_a_useless_classifier_cannot_expose_get_a_true_interval(fitted):
    rows = rows_of(["food"] * 300).assign(truth=np.where(np.random.default_rng(0).random(300) < 0.1, "sky", "food"))
    sample = rows.sample(frac=1, random_state=0).groupby("truth").head(20)
    with pytest.warns(UserWarning, match="20 rows each of 2 classes"):
        counted = fitted.count(rows.text, sample.text, sample.truth).loc["sky"]
    assert counted.low < 0.1 < binomtest(20, 40).proportion_ci().low


def test_random_samples_are_seldom_refused_even_if_their_scores_are_skewed():
    random = np.random.default_rng(0)
    scores = (random.random((1000, 3)) ** [1, 10, 100]).astype(np.float32)
    refused = 0
    for _ in range(1500):
        is_drawn = random.permutation(1000) < 30
        refused += bool(unsampled_stretch([is_drawn])) or unlike_column([(scores, scores[is_drawn])]) is not None
    assert refused < 1500 / 200


def test_the_page_quotes_training_texts_only_if_asked(saved):
    EARLY.rename(columns={"truth": "label"}).assign(label="sport").to_csv("test.csv", index=False)
    examples = pd.read_csv("train.csv").text
    for flags in ([], ["--explain"]):
        lleinc("evaluate", "saved", "test.csv", "--html", "page.html", *flags)
        page = Path("page.html").read_text("utf-8")
        assert any(f">{text}<" in page for text in examples) == bool(flags)
