import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openprompt_lleinc import CodebookClassifier, PromptClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import cohen_kappa_score

from samples import HIDDEN, LABELS, NEW, POOL, TEMPLATES, TEXTS, TRUTH, same
from workspace import lleinc

CODEBOOK = """variable,kind,question,code,label,description
topic,,what is it ?,,food,bread
,,,,sport,goal
,,,,sky,cloud
Height,Ordinal,,0,low,
Height,,,5,middle,
Height,,,10,high,
marks,tags,,,good,
marks,,,,bad,
"""
HEIGHTS = {"food": 0, "sport": 5, "sky": 10}
LEVELS = {0: "low", 5: "middle", 10: "high"}
MARKS = {"food": ["good"], "sport": ["bad", "good"], "sky": ["bad"]}


def coded(topics):
    return pd.DataFrame({"topic": topics, "height": map(HEIGHTS.get, topics), "marks": map(MARKS.get, topics)})


def as_file(texts, topics, **columns):
    table = coded(topics).assign(text=texts, **columns)
    return table.assign(marks=table.marks.str.join("|"))


@pytest.fixture
def settings(tmp_path, monkeypatch, model_folder):
    monkeypatch.chdir(tmp_path)
    Path("codebook.csv").write_text(CODEBOOK)
    return {"model": model_folder("roberta"), "templates": TEMPLATES}


@pytest.fixture
def study(settings):
    labels = coded(LABELS)
    labels.loc[:1, "height"] = None
    return CodebookClassifier("codebook.csv", **settings).fit(TEXTS, labels)


@pytest.fixture
def fit(settings):
    as_file(TEXTS, LABELS).to_csv("train.csv", index=False)
    flags = ["--out", "study", "--model", settings["model"], "--template", TEMPLATES[0], "--label-separator", "|"]
    return lambda *more, **expected: lleinc("fit", "train.csv", "--codebook", "codebook.csv", *flags, *more, **expected)


def test_each_variable_answers_as_a_classifier_of_its_own(study, settings):
    descriptions = {"food": "bread", "sport": "goal", "sky": "cloud"}
    heights = [LEVELS[HEIGHTS[label]] for label in LABELS]
    alone = {
        "topic": PromptClassifier(**settings).fit(TEXTS, LABELS, classes=descriptions),
        "Height": PromptClassifier(**settings, order=list(LEVELS.values())).fit(TEXTS[2:], heights[2:]),
        "marks": PromptClassifier(**settings).fit(TEXTS, list(map(MARKS.get, LABELS))),
    }
    table = study.predict(pd.Series(NEW, index=range(100, 100 + len(NEW))))
    assert (list(table.columns), table.index[0]) == (list(alone), 100)
    for name, predictions in study.classify(NEW).items():
        together = [list(prediction.probabilities.values()) for prediction in predictions]
        np.testing.assert_allclose(together, alone[name].predict_proba(NEW), atol=1e-4)
        assert table[name].tolist() == list(alone[name].predict(NEW))


def test_a_text_goes_through_the_model_once_for_all_variables(study, prompts_seen):
    for work, count in [
        (lambda: study.predict(POOL), len(POOL)),
        (lambda: study.count(POOL, POOL[::2], coded(HIDDEN[::2])), len(POOL)),
        (lambda: study.evaluate(POOL, coded(HIDDEN)), len(POOL)),
        (lambda: study.fit(TEXTS, coded(LABELS)), len(TEXTS)),
    ]:
        prompts_seen.clear()
        work()
        assert count <= len(prompts_seen) < 1.5 * count


def test_a_long_texts_passages_go_through_the_model_once_for_all_variables(study, prompts_seen, monkeypatch):
    monkeypatch.setattr("openprompt_lleinc.featurizers.base._SHARED_CHARACTERS", 1)
    texts = [" . ".join(POOL * 8), POOL[0], " . ".join(POOL[::-1] * 9)]
    apart = {name: list(study[name].predict(texts)) for name in study}
    for_each = len(prompts_seen) / len(apart)
    prompts_seen.clear()
    assert study.predict(texts).to_dict("list") == apart
    assert len(texts) < len(prompts_seen) < 1.5 * for_each


def test_a_study_is_saved_whole_and_can_be_fitted_again(study):
    study.save("study")
    loaded = CodebookClassifier.load("study")
    assert loaded.predict(NEW).equals(study.predict(NEW))
    assert pickle.loads(pickle.dumps(loaded)).predict(NEW).equals(study.predict(NEW))
    loaded.add(NEW, coded(TRUTH))
    assert loaded["Height"].order == {"low": 0, "middle": 5, "high": 10}
    added = loaded["topic"]
    same(loaded.fit(TEXTS + NEW, coded(LABELS + TRUTH))["topic"], added, POOL)
    with pytest.raises(FileNotFoundError, match="CodebookClassifier.load"):
        PromptClassifier.load("study")
    with pytest.raises(FileExistsError, match="holds several variables"):
        added.save("study")


def test_a_refused_addition_changes_no_variable(study):
    before = study["topic"].predict_proba(POOL)
    with pytest.raises(ValueError, match="For 'Height'.*lacks 99"):
        study.add(NEW[:2], coded(TRUTH[:2]).assign(height=[0, 99]))
    assert (study["topic"].predict_proba(POOL) == before).all()


def test_what_a_study_refuses(settings):
    with pytest.raises(NotFittedError):
        CodebookClassifier("codebook.csv", **settings).predict(NEW)
    with pytest.raises(ValueError, match="no column for 'marks'"):
        CodebookClassifier("codebook.csv", **settings).fit(TEXTS, coded(LABELS).drop(columns="marks"))
    with pytest.raises(ValueError, match="question cannot be set"):
        CodebookClassifier("codebook.csv", **settings, question="Why?").fit()
    with pytest.raises(ValueError, match="needs a column 'variable'"):
        CodebookClassifier(pd.DataFrame({"label": ["a", "b"]}), **settings).fit()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Ordinal", "scale", "none of nominal, ordinal, tags"),
        (",,,,sport", ",,why ?,,sport", "more than one question"),
        ("topic,", ",", "Row 2 .* names no variable"),
        ("middle", "LOW", "both describe"),
    ],
)
def test_a_faulty_codebook_is_refused(settings, old, new, message):
    Path("codebook.csv").write_text(CODEBOOK.replace(old, new))
    with pytest.raises(ValueError, match=message):
        CodebookClassifier("codebook.csv", **settings).fit()


def test_five_commands_lead_from_a_codebook_to_both_tables(settings, fit):
    truth = as_file(POOL, HIDDEN, wave=np.arange(len(POOL)) % 2, weight=1 + np.arange(len(POOL)) % 3)
    truth[["text", "wave", "weight"]].to_csv("all.csv", index=False)
    model = ["--model", settings["model"], "--template", TEMPLATES[0]]
    lleinc("fit", "--codebook", "codebook.csv", "--out", "study", *model)
    lleinc("suggest", "study", "all.csv", "--random", "--count", len(POOL), "--out", "sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    assert sheet[["topic", "Height", "marks"]].isna().all(axis=None)
    labels = truth.set_index("text").loc[sheet.text].reset_index()
    sheet = sheet.assign(topic=labels.topic, Height=labels.height, marks=labels.marks)
    careless = sheet.assign(coder="b", topic=sheet.topic.where(sheet.index > 3, "sky"))
    pd.concat([sheet.assign(coder="a"), careless, sheet.assign(coder="c")]).to_csv("coded.csv", index=False)

    lleinc("add", "study", "coded.csv", "--label-separator", "|")
    lleinc("evaluate", "study", "coded.csv", "--coder-column", "coder", "--out", "agreement.csv", "--html", "a.html")
    flags = ["--by", "wave", "--versus", "1", "--weight-column", "weight", "--out", "shares.csv", "--html", "s.html"]
    assert "Angelopoulos" in lleinc("count", "study", "all.csv", "--sample", "coded.csv", *flags).stdout

    alphas = pd.read_csv("agreement.csv").query("measure.str.contains('alpha')").set_index("variable").value
    assert alphas["topic"] < alphas["Height"] == alphas["marks"] == 1
    shares = pd.read_csv("shares.csv").set_index(["variable", "wave", "class"]).sort_index()
    means = [np.average(own.height, weights=own.weight) for _, own in truth.groupby("wave")]
    found = shares.loc["Height", 0, "low"]
    assert (found["mean"], found["mean_difference"]) == pytest.approx((means[0], means[0] - means[1]), abs=1e-3)
    for page in ("a.html", "s.html"):
        assert Path(page).read_text("utf-8").count('class="variable"') == 3


def test_predict_adds_columns_for_each_variable_which_a_sample_hides(fit):
    fit()
    pd.DataFrame({"text": [*NEW, ""], "id": range(len(NEW) + 1)}).to_csv("new.csv", index=False)
    lleinc("predict", "study", "new.csv", "--out", "all.csv")
    table = pd.read_csv("all.csv")
    assert list(table.columns[2:]) == [
        *("topic_prediction", "topic_confidence", "Height_prediction", "Height_confidence", "Height_expected"),
        *("marks_prediction", "marks_confidence"),
    ]
    assert table.topic_prediction[:-1].tolist() == CodebookClassifier.load("study").predict(NEW).topic.tolist()
    lleinc("predict", "study", "new.csv", "--variable", "height", "--out", "one.csv")
    assert pd.read_csv("one.csv").equals(table.filter(regex="text|id$|Height"))
    lleinc("suggest", "study", "all.csv", "--random", "--out", "sheet.csv")
    assert list(pd.read_csv("sheet.csv").columns) == ["text", "id", "drawn_from", "topic", "Height", "marks"]


def test_a_long_table_is_the_same_as_a_wide_one(fit):
    fit()
    wide = as_file(POOL, HIDDEN)
    wide.to_csv("wide.csv", index=False)
    wide.melt("text", value_name="label").to_csv("long.csv", index=False)
    for name in ("wide", "long"):
        lleinc("evaluate", "study", f"{name}.csv", "--out", f"{name}.parquet")
    table = pd.read_parquet("long.parquet")
    assert table.equals(pd.read_parquet("wide.parquet"))
    kappa = cohen_kappa_score(HIDDEN, CodebookClassifier.load("study")["topic"].predict(POOL))
    assert table.query("variable == 'topic' and measure == 'kappa'").value.item() == pytest.approx(kappa, abs=1e-4)


def test_a_variable_that_leaves_the_codebook_keeps_its_added_examples(fit):
    fit()
    pd.DataFrame({"text": NEW, "topic": TRUTH}).to_csv("more.csv", index=False)
    assert "no labels for 'Height', 'marks'" in lleinc("add", "study", "more.csv").stderr
    Path("codebook.csv").write_text("\n".join(np.delete(CODEBOOK.split("\n"), [1, 2, 3])))
    assert "no longer has 'topic'" in fit().stderr
    assert list(CodebookClassifier.load("study")) == ["Height", "marks"]
    Path("codebook.csv").write_text(CODEBOOK.replace("what is it ?", ""))
    fit()
    topic = CodebookClassifier.load("study")["topic"]
    assert (len(topic.audit()), topic.question) == (len(TEXTS + NEW), None)
    lleinc("audit", "study", "--out", "audit.parquet")
    assert pd.read_parquet("audit.parquet").variable.unique().tolist() == ["topic", "Height", "marks"]


def test_what_the_commands_refuse_for_several_variables(fit):
    assert "cannot be set" in fit("--question", "Why?", status=1).stderr
    assert "needs --variable" in fit("--label-column", "topic", status=1).stderr
    assert not Path("study").exists()
    fit()
    for command, message in {
        "suggest study train.csv": "Give --variable one of 'topic', 'Height', 'marks'",
        "distil study train.csv --out student": "is for one variable",
        "predict study train.csv --variable topik": "Did you mean 'topic'",
        "predict study train.csv --class-mix food=0.2": "holds for one variable",
        "evaluate study train.csv --coder-column who": "not known in the table's columns",
        "count study train.csv --sample train.csv --weight-column topic": "Row 2 has 'food' under 'topic'",
    }.items():
        assert message in lleinc(*command.split(), status=1).stderr


def with_blank_rows():
    """The first text has no tag, and nobody has read the last ones."""
    table = pd.concat([as_file(POOL, HIDDEN), pd.DataFrame({"text": NEW})], ignore_index=True)
    table.loc[0, "marks"] = None
    return table


@pytest.mark.parametrize("flags", [[], ["--variable", "marks"]])
def test_a_row_that_is_blank_for_every_variable_is_unread_and_not_untagged(fit, flags):
    fit()
    with_blank_rows().to_csv("more.csv", index=False)
    lleinc("add", "study", "more.csv", "--untagged", "learn", *flags)
    audit = CodebookClassifier.load("study")["marks"].audit()
    assert [text for text, tags in zip(audit.text, audit.label) if not tags] == [POOL[0]]
    assert not set(NEW) & set(audit.text)


def test_blank_rows_are_asked_about_if_some_rows_have_only_tags(fit):
    fit()
    table = with_blank_rows()
    table.loc[1, ["topic", "height"]] = None
    table.to_csv("more.csv", index=False)
    assert "write []" in lleinc("add", "study", "more.csv", "--untagged", "learn", status=1).stderr
    table.fillna({"marks": "[]"}).to_csv("more.csv", index=False)
    lleinc("add", "study", "more.csv", "--untagged", "learn")
    assert set(NEW) < set(CodebookClassifier.load("study")["marks"].audit().text)


def test_in_python_a_blank_cell_of_tags_must_say_what_it_means(study):
    with pytest.raises(ValueError, match=r"Give \[\] where no tag applies"):
        study.add(NEW[:2], pd.DataFrame({"marks": [["good"], np.nan]}))
    study.add(NEW[:3], pd.DataFrame({"marks": [["good"], None, []]}))
    assert set(study["marks"].audit().text) == {*TEXTS, NEW[0], NEW[2]}


def test_a_scale_of_numbers_predicts_numbers_without_examples():
    codebook = pd.DataFrame({"variable": "stars", "kind": "ordinal", "label": [1, 2], "description": ["bad", "good"]})
    study = CodebookClassifier(codebook, preset="fast").fit()
    assert study.predict(["It was bad.", "It was good."]).stars.tolist() == [1, 2]


def test_a_changed_codebook_keeps_the_folders_models_and_columns(settings):
    as_file(TEXTS, LABELS, other=TEXTS[::-1]).rename(columns={"text": "words"}).to_csv("train.csv", index=False)
    command = ["fit", "--codebook", "codebook.csv", "--out", "study"]
    lleinc(*command, "--model", settings["model"], "--template", TEMPLATES[0])
    lleinc("add", "study", "train.csv", "--text-column", "words", "--label-separator", "|")
    Path("codebook.csv").write_text(CODEBOOK.replace("sky,", "cloud,") + "mood,,,,good,\nmood,,,,bad,\n")
    assert "'sky'" in next(line for line in lleinc(*command).stderr.splitlines() if "codebook.csv lacks" in line)
    study = CodebookClassifier.load("study")
    assert study["mood"].model == study["topic"].model
    assert "text is 'words'" in lleinc("evaluate", "study", "train.csv", "--variable", "height").stderr


def test_a_variables_name_is_the_column_to_fill_in(fit, settings):
    fit()
    pd.DataFrame({"text": POOL}).to_csv("all.csv", index=False)
    lleinc("suggest", "study", "all.csv", "--variable", "height", "--out", "useful.csv")
    assert "Height" in pd.read_csv("useful.csv")
    Path("one.csv").write_text("variable,label\ntopic,food\ntopic,sky\n")
    lleinc("fit", "--codebook", "one.csv", "--out", "lone", "--model", settings["model"], "--template", TEMPLATES[0])
    lleinc("suggest", "lone", "all.csv", "--random", "--out", "sheet.csv")
    assert list(pd.read_csv("sheet.csv")) == ["text", "drawn_from", "topic"]
