"""Ordinary tables that resemble something else. The files are model-written."""

import csv
from pathlib import Path

import openpyxl
import pytest
from openprompt_lleinc.cli.inputs import InputTable
from openprompt_lleinc.tables.codebook import load_codebook
from openprompt_lleinc.tables.table_file import TableFile

from loading import ROWS, examples, texts
from samples import LABELS, TEXTS

PLAIN = [("text", "label"), *ROWS]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_book(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        book.worksheets[0].merge_cells(cells)
    book.save("a.xlsx")


def write_rows(rows):
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.mark.parametrize("height", [2, 3])
@pytest.mark.parametrize("columns", ["AB", "A", "B"])
def test_rows_that_are_merged_to_be_tall_count_once(height, columns):
    rows = [line for row in PLAIN for line in [row, *[()] * (height - 1)]]
    tops = range(1, len(rows), height)
    write_book([f"{column}{top}:{column}{top + height - 1}" for column in columns for top in tops], Data=rows)
    assert examples("a.xlsx") == ROWS
    assert texts("a.xlsx") == TEXTS


def test_rows_keep_their_numbers_under_a_tall_title_and_header():
    write_book(["A1:B2", "A3:A4", "B3:B4"], Data=[("Tickets",), (), PLAIN[0], (), *ROWS])
    with pytest.raises(ValueError, match="If it does, pass --header-row 3"):
        examples("a.xlsx")
    assert examples("a.xlsx", header_row=3) == ROWS


def test_a_merged_text_stands_beside_each_of_its_labels():
    write_book(["A2:A4"], Data=[PLAIN[0], ROWS[0], (None, "sky"), (), *ROWS[1:]])
    assert examples("a.xlsx") == [ROWS[0], (TEXTS[0], "sky"), *ROWS[1:]]


@pytest.mark.parametrize("word", ["question", "Comment", "Target", "Title", "label"])
@pytest.mark.parametrize("place", [0, 1, 7, 15])
def test_one_cell_with_a_usual_name_makes_no_header(word, place):
    rows = [*ROWS[:place], ("How do I log in?", word), *ROWS[place:]]
    write_rows([("Feedback", "Type"), *rows])
    write_book(Data=[("Feedback", "Type"), *rows])
    assert examples("a.csv") == examples("a.xlsx") == rows


def test_a_summary_beside_the_rows_makes_no_header():
    write_book(Data=[("Feedback", "Type"), *ROWS[:2], (*ROWS[2], None, "Category", "Count"), *ROWS[3:]])
    assert examples("a.xlsx", text=["Feedback"], labels=["Type"]) == ROWS


@pytest.mark.parametrize("header", [("Feedback", "Category"), ("Comment", "Type")])
def test_one_usual_name_under_a_narrow_title_is_the_header(header):
    write_rows([("Tickets", ""), ("May", ""), header, *ROWS])
    with pytest.raises(ValueError, match="If it does, pass --header-row 3"):
        examples("a.csv")


UNUSUAL = [("Feedback", "Type"), *ROWS]
OTHER_SHEETS = [
    [("Category", "Count", "Comment"), ("food", 5, "up on last year"), ("sky", 5, "the same")],
    [("Variable", "Question"), ("Feedback", "What went wrong?"), ("Type", "What is it about?")],
    [("Column", "Meaning"), ("text", "the ticket"), ("label", "its class")],
    [("label", "description"), ("food", "meals"), ("sky", "weather")],
    [("Title", "Customer survey"), ("Owner", "Sam")],
]


@pytest.mark.parametrize("other", OTHER_SHEETS)
@pytest.mark.parametrize("load", [examples, texts])
def test_usual_names_do_not_choose_a_sheet(other, load):
    write_book(Data=UNUSUAL, Other=other)
    with pytest.raises(ValueError, match="Name it with --sheet. 'Data' has 'Feedback', 'Type'; 'Other'"):
        load("a.xlsx")


@pytest.mark.parametrize("other", OTHER_SHEETS)
def test_plain_given_and_trained_names_choose_a_sheet(other):
    write_book(Other=other, Data=PLAIN)
    assert examples("a.xlsx") == ROWS
    assert texts("a.xlsx") == TEXTS
    assert InputTable(Path("a.xlsx")).file_for({"text": ["Feedback"]}).whole()["text"].tolist() == TEXTS
    write_book(Other=other, Data=UNUSUAL)
    assert examples("a.xlsx", text=["Feedback"]) == examples("a.xlsx", labels=["type"]) == ROWS
    trained = {"text": ["Feedback"], "label": ["Type"]}
    assert InputTable(Path("a.xlsx")).file_for(trained, labelled=True).whole()["Type"].tolist() == LABELS


@pytest.mark.parametrize("other", [[("made by Sam",)], [("text", "label")], [(), (" ",), ("Comment", "Category")]])
def test_a_sheet_without_data_is_no_rival(other):
    write_book(Other=other, Data=UNUSUAL)
    assert examples("a.xlsx") == ROWS


@pytest.mark.parametrize("other", [[("June",), *PLAIN], [("June",), ("text",), *zip(TEXTS)], [*[()] * 50, *PLAIN]])
def test_a_table_further_down_its_sheet_is_a_rival(other):
    write_book(May=PLAIN, June=other)
    with pytest.raises(ValueError, match="Name it with --sheet"):
        texts("a.xlsx")


def test_a_codebook_is_found_beside_its_examples():
    write_book(Data=PLAIN, Codes=[("Theme", "Definition"), ("food", "meals"), ("sky", "weather")])
    assert load_codebook(TableFile(Path("a.xlsx")))[""].descriptions == {"food": "meals", "sky": "weather"}


@pytest.mark.parametrize("subjects", [["Help"], ["Help", "Urgent"], ["Help", "Urgent", "Problem"]])
@pytest.mark.parametrize("header", [("Subject", "Message"), ("Subject", "Description"), ("title", "body")])
def test_a_heading_from_a_short_list_is_joined(subjects, header):
    rows = list(zip(subjects * 15, TEXTS, LABELS))
    write_rows([(*header, "Category"), *rows])
    assert examples("a.csv") == [(f"{subject}\n{text}", label) for subject, text, label in rows]


@pytest.mark.parametrize("header", [("User", "Message"), ("Name", "Comment"), ("Subject", "Body")])
@pytest.mark.parametrize("load", [examples, texts])
def test_canned_messages_stop_with_their_cause(header, load):
    messages = ["yes", "no", "help me"] * 5
    write_rows([header, *zip(TEXTS, messages)])
    with pytest.raises(ValueError, match="only repeats 'yes', 'no', 'help me'. Name .* with --text-column"):
        load("a.csv")
    assert texts("a.csv", text=[header[1]]) == messages


def test_canned_messages_do_not_give_way_to_another_usual_name():
    write_rows([("Message", "Comment", "label"), *zip(["yes", "no", "help me"] * 5, TEXTS, LABELS)])
    with pytest.raises(ValueError, match="--text-column could be any of"):
        examples("a.csv")


SPARSE = [None if number % 3 else text for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize("other", ["{}", "P{}", "Person {}", "2026-01-{} 10:00", "The same long product"])
def test_mostly_blank_texts_are_read_where_nothing_else_could_be_the_text(other):
    rows = [(other.format(number), *row) for number, row in enumerate(zip(SPARSE, LABELS))]
    write_rows([("About", "Review", "label"), *rows])
    assert texts("a.csv") == SPARSE
    assert examples("a.csv") == ROWS[::3]


@pytest.mark.parametrize("other", ["my parcel {} is late", "包裹{}还没有到"])
def test_mostly_blank_texts_beside_fuller_ones_stop_with_their_cause(other):
    write_rows([("Answer", "Comment"), *((other.format(number), text) for number, text in enumerate(SPARSE))])
    with pytest.raises(ValueError, match="filled in 5 rows, and 'Answer' in 15. Name .* with --text-column"):
        texts("a.csv")


@pytest.mark.parametrize(
    "names",
    [
        ["Home", "Home & Garden", "Health & Beauty", "Health & Fitness"],
        ["Billing/Refund", "Billing/Invoice", "Delivery/Refund", "Delivery/Late"],
        ["Billing", "Billing/Refund", "Billing/Invoice"],
        ["Shop/Men/Shoes", "Shop/Women/Shoes", "Shop/Men/Hats"],
        ["Bed + Breakfast", "Bed", "Tent"],
    ],
)
def test_names_that_share_a_part_are_classes_with_a_note(names):
    rows = list(zip(TEXTS, names * 5))
    write_rows([("text", "label"), *rows])
    with pytest.warns(Warning, match="is one class. If it lists tags, fit with --label-separator"):
        assert examples("a.csv") == rows


@pytest.mark.parametrize(
    "names", [["a", "b", "a & b"], ["a/b", "b/c", "a/c"], ["a+b", "b+a"], ["a", "a/b", "c/b"], ["a", "a;b"]]
)
def test_parts_that_behave_as_tags_stop_with_their_cause(names):
    write_rows([("text", "label"), *zip(TEXTS, names * 8)])
    with pytest.raises(ValueError, match="since other labels also have 'a'.* pass --label-separator none"):
        examples("a.csv")


@pytest.mark.parametrize("first", ["id", "Subject"])
def test_a_constant_namesake_of_the_text_is_told_apart_by_number(first):
    write_rows([(first, "Message", "Message", "label"), *((number, "fine", *row) for number, row in enumerate(ROWS))])
    with pytest.raises(ValueError, match="--text-column could be any of"):
        examples("a.csv")
    assert examples("a.csv", text=["Message (2)"]) == ROWS
