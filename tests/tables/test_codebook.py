"""`lleinc fit --codebook`."""

from pathlib import Path

import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.tables.codebook import load_codebook
from openprompt_lleinc.tables.table_file import TableFile

from samples import LABELS, NEW, TABLE, TEMPLATES, TEXTS, same
from workspace import lleinc, read_json, saved_rows

CODEBOOK = {"food": "bread", "sky": "a cloud", "sport": "one goal", "other": ""}


def declared():
    return dict(read_json("saved/classifier.json")["settings"]["declared"])


@pytest.mark.parametrize("header", [["label", "description"], ["Team", " Definition"]])
def test_it_gives_what_the_same_classes_give_in_python(fit, make, header):
    pd.DataFrame(CODEBOOK.items(), columns=header).iloc[:, ::-1].to_excel("codes.xlsx", index=False)
    fit("train.csv", "--codebook", "codes.xlsx")
    same(PromptClassifier.load("saved"), make().fit(TEXTS, LABELS, classes=CODEBOOK))


def test_it_needs_no_examples_and_a_flag_wins_over_it(fit, model_folder):
    Path("codes.csv").write_text("id;name;description\n1;food;bread\n;;\n2;sky;goal\n")
    model = "--model", model_folder("roberta"), "--template", TEMPLATES[0]
    lleinc("fit", "--out", "saved", *model, "--codebook", "codes.csv", "--class", "Sky=cloud")
    assert declared() == {"food": "bread", "Sky": "cloud"}


def test_numbers_match_their_labels_and_a_label_that_it_lacks_is_named(fit):
    TABLE.assign(label=[1, 2, 3] * 5).to_excel("a.xlsx", index=False)
    Path("codes.csv").write_text("code,description\n1,bread\n2,goal\n")
    assert "without a description: 3." in fit("a.xlsx", "--codebook", "codes.csv").stderr
    assert declared() == {1: "bread", 2: "goal"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("food,bread\nsky,cloud\n", "--codebook-column"),
        ("name,label,description\nmeal,food,bread\n", "--codebook-column"),
        ("Theme,Code,Definition\nindoors,food,bread\noutdoors,sky,cloud\n", "--codebook-column"),
        ("variable,label\ntopic,food\ntone,calm\n", "no column for 'topic', 'tone'"),
        ("code,label\n1,food\n1.0,sky\n", "stands for 'food' and 'sky'"),
        ("Our codes\nlabel,description\nfood,bread\n", "delete the rows above it"),
        ("label,description\nfood,bread\nFood,cloud\n", "Rows 2 and 3"),
        ("label,description\n,bread\n", "Row 2 of the codebook"),
        ("label,description\n", "has no class"),
    ],
)
def test_a_bad_codebook_gets_its_cause(fit, content, message):
    Path("codes.csv").write_text(content)
    assert message in fit("train.csv", "--codebook", "codes.csv", status=1).stderr


@pytest.mark.parametrize(
    ("content", "column", "descriptions", "codes"),
    [
        ("level,name,uses\n1,food,5\n1,sky,5\n", None, ["", ""], {}),
        ("Name\nfood\nsky\n", None, ["", ""], {}),
        ("Value,Label\n1,food\n2,sky\n", None, ["", ""], {"1": "food", "2": "sky"}),
        ("code,label,meaning\nF,food,bread\nS,sky,\n", None, ["bread", ""], {"f": "food", "s": "sky"}),
        ("Code,Theme,Definition\n1,food,bread\n2,sky,\n", None, ["bread", ""], {"1": "food", "2": "sky"}),
        ("Theme,Code,Definition\nall,food,bread\nall,sky,\n", "code", ["bread", ""], {}),
        ("variable,label\ntopic,food\nTopic,sky\n", None, ["", ""], {}),
    ],
)
def test_the_names_descriptions_and_codes_of_a_codebook(tmp_path, content, column, descriptions, codes):
    (tmp_path / "codes.csv").write_text(content)
    expected = dict(zip(["food", "sky"], descriptions)), codes
    (variable,) = load_codebook(TableFile(tmp_path / "codes.csv"), column).values()
    assert (variable.descriptions, variable.codes) == expected


def test_codes_stand_for_their_names_in_this_table_and_in_later_ones(fit):
    with pd.ExcelWriter("study.xlsx") as book:
        TABLE.assign(label=TABLE.label.map({"food": 1, "sport": 2, "sky": 3})).to_excel(book, sheet_name="Coded")
        codes = pd.DataFrame({"code": [1, 2, 3], "label": ["food", "sport", "sky"], "description": ""})
        codes.to_excel(book, sheet_name="Codes", index=False)
    fit("study.xlsx", "--codebook", "study.xlsx", "--sheet", "coded")
    assert saved_rows() == list(zip(TEXTS, LABELS))
    Path("more.csv").write_text(f"text,label\n{NEW[0]},1.0\n{NEW[-1]},sky\n")
    lleinc("add", "saved", "more.csv")
    fit("study.xlsx", "--sheet", "coded")
    assert saved_rows() == [*zip(TEXTS, LABELS), (NEW[0], "food"), (NEW[-1], "sky")]
    Path("more.csv").write_text(f"text,label\n{NEW[1]},1\n{NEW[2]},99\n")
    assert "lacks 99" in lleinc("evaluate", "saved", "more.csv", status=1).stderr
