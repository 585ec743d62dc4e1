"""Counting the classes of a file, and finding the texts of one."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.evaluation.active_learning import Progress

import tiny
from samples import LABELS, POOL, TEXTS, table
from workspace import csv_rows, lleinc

FILE, TRUTH = table([36, 18, 6], start=10)
ROWS = pd.DataFrame({"month": ["May", "June"] * 30, "text": FILE, "truth": TRUTH})
SAMPLE = ROWS.iloc[np.r_[2:36:6, 36:54:3, 54:60:2]]  # By bad luck, it has too few of the commonest class.


def test_a_good_classifier_corrects_an_unlucky_sample(fitted):
    counted = fitted.count(FILE, SAMPLE.text, SAMPLE.truth)
    assert counted.columns.tolist() == ["share", "low", "high", "rows"]
    assert counted.rows.to_dict() == pytest.approx({"food": 36, "sport": 18, "sky": 6}, abs=2)
    assert ((counted.low <= counted.share) & (counted.share <= counted.high)).all()


def test_a_sampled_example_does_not_vouch_for_itself(make):
    """The labels are noise, so a classifier that has seen them must not narrow the interval."""
    labels = np.random.default_rng(0).choice(["food", "sky"], 30)
    texts = tiny.texts("bread")
    seen = make(label_words=False).fit(texts[:30], labels).count(texts, texts[:30], labels)
    unseen = make().fit(classes=["food", "sky"]).count(texts, texts[:30], labels)
    assert (seen.high - seen.low).tolist() == pytest.approx((unseen.high - unseen.low).tolist(), rel=0.08)


def test_groups_repeated_texts_and_a_label_that_is_no_class(fitted):
    rows = pd.concat([ROWS, ROWS[:1].assign(month="June", truth="other"), ROWS[-1:].assign(month="July")])
    rows.iloc[-1, 1] = "a cloud of July"
    sample = rows[:-1]
    with pytest.raises(ValueError, match="is in several groups"):
        fitted.count(rows.text, sample.text, sample.truth, by=rows.month)
    with pytest.warns(UserWarning, match="no class 'other'"):
        counted = fitted.count(rows.text, sample.text, sample.truth, by=rows.month, sample_by=sample.month)
    expected = sample.groupby("month").truth.value_counts(normalize=True)
    assert counted.share[expected.index].tolist() == pytest.approx(expected.tolist())
    assert counted.loc["July"].share.isna().all() and (counted.loc["July"].high == 1).all()


def test_tags_are_counted_one_by_one(make):
    tags = [[label, "late"] if month == "May" else [label] for label, month in zip(TRUTH, ROWS.month)]
    counted = make().fit(FILE[::3], tags[::3]).count(FILE, FILE, tags)
    assert counted.rows.to_dict() == {"food": 36, "late": 30, "sky": 6, "sport": 18}


@pytest.mark.parametrize(
    ("sample", "labels", "message"),
    [
        ([], [], "no count without a sample"),
        (["a stranger"], ["food"], "not among the texts"),
        (FILE[:2], ["food"], "2 texts but 1 labels"),
        (FILE[:1], [["food"]], "one label and not a list"),
    ],
)
def test_what_is_no_sample_is_refused(fitted, sample, labels, message):
    with pytest.raises(ValueError, match=message):
        fitted.count(FILE, sample, labels)


def test_the_rows_of_a_repeated_text_cannot_be_told_from_votes(fitted):
    with pytest.raises(ValueError, match="not as often"):
        fitted.count(FILE + FILE[:1], FILE[:1] * 3, ["food"] * 3)


def labelled(path, rows=ROWS):
    """Someone fills in the sheet."""
    sheet = pd.read_csv(path)
    truth = dict(zip(rows.text, rows.truth))
    sheet.assign(label=[truth[text.lstrip("'")] for text in sheet.text]).to_csv(path, index=False)
    return sheet


def test_the_commands_draw_a_sample_and_count_by_a_column(fit):
    fit()
    rows = ROWS.assign(text="@" + ROWS.text, month=ROWS.month.replace("May", "<b>May"))
    pd.concat([rows, rows[:1].assign(text=None)]).drop(columns="truth").to_excel("in.xlsx", index=False)
    lleinc("suggest", "saved", "in.xlsx", "--random", "--count", 10, "--out", "small.csv")
    lleinc("suggest", "saved", "in.xlsx", "--random", "--count", 30, "--out", "sample.csv")
    assert csv_rows("sample.csv")[:11] == csv_rows("small.csv")
    sheet = labelled("sample.csv", rows)
    texts = sheet.text.str.lstrip("'")
    labels = pd.read_csv("sample.csv").label

    said = lleinc("count", "saved", "in.xlsx", "--sample", "sample.csv")
    assert "About 18 more labels" in said.stdout and "1 rows have no text" in said.stderr
    flags = shlex.split(re.search("pass: (.*)", said.stdout)[1])
    expected = PromptClassifier.load("saved").count(rows.text, texts, labels)
    assert flags[1::2] == [f"{label}={share:.3f}" for label, share in expected.share.items()]
    lleinc("predict", "saved", "in.xlsx", *flags)

    outputs = "--by", "month", "--out", "shares.csv", "--html", "shares.html"
    lleinc("count", "saved", "in.xlsx", "--sample", "sample.csv", *outputs)
    expected = PromptClassifier.load("saved").count(rows.text, texts, labels, by=rows.month)
    written = pd.read_csv("shares.csv", index_col=["month", "class"])
    np.testing.assert_allclose(written.drop(columns="versus"), expected.drop(columns="versus").astype(float), atol=1e-4)
    page = Path("shares.html").read_text("utf-8")
    assert page.count("<rect") == 6 and "<b>May" not in page
    assert (
        "Did you mean 'month'"
        in lleinc("count", "saved", "in.xlsx", "--sample", "sample.csv", "--by", "Monht", status=1).stderr
    )


def test_a_labelled_sample_is_not_overwritten_whatever_the_examples_call_their_labels(fit):
    Path("train.csv").write_text(Path("train.csv").read_text().replace("label", "category", 1))
    fit()
    ROWS[["text"]].to_csv("in.csv", index=False)
    draw = "suggest", "saved", "in.csv", "--random", "--out", "sample.csv"
    lleinc(*draw)
    labelled("sample.csv")
    assert "would be lost" in lleinc(*draw, status=1).stderr


def test_a_search_takes_the_likeliest_first(fitted):
    order = np.argsort(-fitted.predict_proba(POOL)[:, 1], kind="stable")
    assert fitted.suggest([*TEXTS, *POOL], 6, find="SKY") == [POOL[index] for index in order[:6]]
    with pytest.raises(ValueError, match="Did you mean 'sky'"):
        fitted.suggest(POOL, find="skye")


@pytest.mark.parametrize("start", ["", "@"])  # A CSV file escapes the second.
def test_a_search_ends_with_a_bound_from_a_sample_of_the_rest(fit, start):
    fit()
    rows = ROWS.assign(text=start + ROWS.text)
    rows.drop(columns="truth").to_csv("in.csv", index=False)
    said = lleinc("suggest", "saved", "in.csv", "--find", "sky", "--count", 6, "--out", "next.csv")
    assert f"Found 5 of 'sky' among {len(LABELS)}" in said.stderr
    assert sorted(labelled("next.csv", rows).text.str.lstrip("'@")) == sorted(FILE[-6:])
    assert "not one random sample" in lleinc("count", "saved", "in.csv", "--sample", "next.csv", status=1).stderr
    lleinc("add", "saved", "next.csv")
    lleinc("suggest", "saved", "in.csv", "--random", "--rest", "--count", 27, "--out", "rest.csv")
    assert set(labelled("rest.csv", rows).text.str.lstrip("'@")).isdisjoint(FILE[-6:])
    lleinc("count", "saved", "in.csv", "--sample", "rest.csv", "--out", "shares.csv")
    sky = pd.read_csv("shares.csv", index_col="class").loc["sky"]
    # Half of the rest was sampled. It would miss four texts with a chance of 0.055, and five with one of 0.026.
    assert (sky.found, sky.remaining, sky.rows) == (6, 4, 6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--find", "sky", "--random"], "Give one of them"),
        (["--rest"], "needs --random"),
        (["--find", "x"], "not known"),
        (["--extend", "train.csv"], "needs --random"),
    ],
)
def test_an_order_that_makes_no_sense_is_refused(fit, flags, message):
    fit()
    assert message in lleinc("suggest", "saved", "train.csv", *flags, status=1).stderr


def test_the_yield_is_shown_in_stretches_that_end_with_the_latest_label():
    progress = Progress("x", 13, 33, [True] * 12 + [False] * 19 + [True, False])
    assert str(progress).startswith("Found 13 of 'x' among 33 labelled texts. In each batch of 10 labels,")
    assert str(progress).endswith("you found 9, 0, 1.")


def test_the_most_useful_rows_are_refused_as_a_sample(fit):
    fit()
    ROWS[["text"]].to_csv("in.csv", index=False)
    lleinc("suggest", "saved", "in.csv", "--out", "useful.csv")
    labelled("useful.csv")
    assert "not one random sample" in lleinc("count", "saved", "in.csv", "--sample", "useful.csv", status=1).stderr


def test_a_date_is_the_same_group_in_parquet_and_in_a_workbook(fit):
    fit()
    days = pd.to_datetime(np.resize(["2024-01-01", "2024-02-01"], len(ROWS)))
    rows = pd.DataFrame({"text": ROWS.text, "checked_label": ROWS.truth, "day": days})
    rows.to_parquet("in.parquet")
    lleinc("suggest", "saved", "in.parquet", "--random", "--count", 12, "--out", "sample.xlsx")
    lleinc("count", "saved", "in.parquet", "--sample", "sample.xlsx", "--by", "day", "--out", "shares.csv")
    assert set(pd.read_csv("shares.csv").day) == {"2024-01-01", "2024-02-01"}
