"""`lleinc fit --codebook`."""

from pathlib import Path

import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier

from samples import LABELS, TABLE, TEMPLATES, TEXTS, same
from workspace import lleinc, read_json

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
        ("food,bread\nsky,cloud\n", "one called 'description'"),
        ("name,label,description\n1,food,bread\n", "one column of names"),
        ("label,description\nfood,bread\nFood,cloud\n", "Rows 2 and 3"),
        ("label,description\n,bread\n", "Row 2 of the codebook"),
        ("label,description\n", "has no class"),
    ],
)
def test_a_bad_codebook_gets_its_cause(fit, content, message):
    Path("codes.csv").write_text(content)
    assert message in fit("train.csv", "--codebook", "codes.csv", status=1).stderr
