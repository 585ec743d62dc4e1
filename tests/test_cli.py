"""The classifier's commands."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.tables import reading
from sklearn.metrics import accuracy_score, f1_score

from test_classifier import LABELS, NEW, TEXTS, TRUTH, prompts_seen  # noqa: F401
from workspace import lleinc, read_json

TRAIN = pd.DataFrame({"text": TEXTS, "label": LABELS})
CLEAN = TRAIN.to_csv(index=False)


@pytest.fixture
def fit(tmp_path, monkeypatch, model_folder):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(CLEAN)
    options = ("--out", "saved", "--model", model_folder("roberta"), "--template", "{text} it was {mask}")
    return lambda file="train.csv", *flags, **expected: lleinc("fit", file, *options, *flags, **expected)


def saved_rows():
    return [(row["text"], row["label"]) for row in read_json("saved/classifier.json")["rows"]]


def csv_rows(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from openprompt_lleinc.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"demo", "fit", "predict", "evaluate", "audit"} <= set(words)
    assert not {"torch", "pandas", "numpy"} & set(words)


def test_demo():
    assert int(re.search(r"(\d+) of 12 right", lleinc("demo").stdout)[1]) >= 9


def test_fit_reports_and_a_refit_encodes_only_new_texts(fit, prompts_seen):
    result = fit()
    assert "text is 'text', label is 'label'" in result.stderr
    assert re.search(r"food +5 +100% \(57% to 100%\)", result.stdout)
    prompts_seen.clear()
    Path("train.csv").write_text(f"{CLEAN}{NEW[0]},food\n\n,sky\nbread,\n")
    assert "Skipped 2 rows with no text or no label; the first is row 19" in fit().stderr
    assert len(prompts_seen) == 1 + 2  # and two to check that the model is the same
    assert len(saved_rows()) == 16


SAME_AS_CLEAN = {
    "semicolons.csv": lambda path: path.write_text(CLEAN.replace(",", ";")),
    "excel.csv": lambda path: path.write_bytes(CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
    "blank-rows.csv": lambda path: path.write_text("\n,\n" + CLEAN.replace("\n", "\n\n,\n")),
    "typed.csv": lambda path: path.write_text(CLEAN.replace(",", ", ").replace("food", "ｆood.", 1)),
    "CASE.CSV": lambda path: path.write_text(CLEAN.replace("text,label", " Text ,LABEL")),
    "other-names.csv": lambda path: TRAIN[["label", "text"]].to_csv(path, header=["team", "ticket"], index=False),
    "index.tsv": lambda path: TRAIN.to_csv(path, sep="\t"),
    "a.jsonl": lambda path: TRAIN.to_json(path, orient="records", lines=True),
    "a.parquet": lambda path: TRAIN.to_parquet(path),
    "a.xlsx": lambda path: TRAIN.to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_files_as_people_save_them(fit, name):
    SAME_AS_CLEAN[name](Path(name))
    fit(name)
    assert saved_rows() == list(zip(TEXTS, LABELS))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "My tickets\n" + CLEAN, "no title"),
        ("a.csv", "My tickets,\n" + CLEAN, "no title"),
        ("a.csv", CLEAN.split("\n", 1)[1], "first row must name the columns"),
        ("a.csv", "id,one,two\n1,a,b\n", "--text-column. The columns are 'id', 'one', 'two'"),
        ("a.csv", CLEAN + "a,b,c\n", "line 17"),
        ("a.csv", CLEAN + '"open,food\nb,sky\n', "must be in quotes"),
        ("a.csv", (CLEAN + "café,food\n").encode("cp1252"), "--encoding"),
        ("a.csv", CLEAN.encode("utf-16"), "--encoding"),
        ("a.tsv", 'text\tlabel\n"open\tx\nshut"\ty\n', "runs on over several rows"),
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "No row has both"),
        ("a.csv", "text,label\na,x\nb,x\n", "only one class"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}', "Multi-label"),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text"', "Line 2"),
        ("a.xlsx", CLEAN, "not an xlsx workbook"),
        ("a.doc", CLEAN, "must end in"),
    ],
)
def test_a_bad_file_gets_its_cause(fit, name, content, message):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert message in fit(name, status=1).stderr
    assert not Path("saved").exists()


def test_rows_between_two_stray_quotes_get_a_note_and_a_letter_none(fit):
    Path("a.csv").write_text(CLEAN + '"Hello,\n\nmy bread, again.\nBye",food\n')
    assert "stray quote" not in fit("a.csv").stderr
    Path("a.csv").write_text(CLEAN + '"open,food\n' + "a cloud,sky\n" * 3 + 'a pizza of 12",food\n')
    assert "row 17 of a.csv spans 5 lines that look like rows" in fit("a.csv").stderr


def test_labels_and_texts_stay_as_written(fit):
    Path("a.csv").write_bytes("text,label\nnull,NA\nNone,None\ncafé,007\n1e3,1.10\n".encode("cp1252"))
    assert "too few examples" in fit("a.csv", "--encoding", "cp1252").stdout
    assert saved_rows() == [("null", "NA"), ("None", "None"), ("café", "007"), ("1e3", "1.10")]


def test_predict_keeps_every_row_and_column_across_chunks(fit, monkeypatch):
    fit()
    monkeypatch.setattr(reading, "CHUNK", 2)
    rows = [["id", "text", "", "id", "prediction"]]
    rows += [[f"00{index}", text, 'a "b"\r\nc', "-1.10", "NA"] for index, text in enumerate([*NEW, "", " "])]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    result = lleinc("predict", "saved", "in.csv", "--out", "out.csv")
    written = csv_rows("out.csv", delimiter=";")
    assert [row[:5] for row in written] == rows
    assert [row[5] for row in written] == ["prediction_2", *TRUTH, "", ""]
    expected = PromptClassifier.load("saved").predict_proba(NEW).max(axis=1)
    assert [float(row[6]) for row in written[1:-2]] == pytest.approx(expected, abs=1e-3)
    assert "2 rows have no text" in result.stderr
    assert "Wrote 11 rows" in result.stderr


def test_lines_from_standard_input_and_a_single_column(fit):
    fit()
    lines = f"{NEW[0]}\n\n{NEW[-1]}\n"
    Path("in.csv").write_text(f"Message\n{lines}")
    for source in ("-", "in.csv"):
        rows = list(csv.reader(lleinc("predict", "saved", source, "--explain", input=lines).stdout.splitlines()))
        assert [row[1] for row in rows] == ["prediction", "food", "", "sky"]
        assert rows[1][3] in TEXTS[:5]
    assert "unsure" in lleinc("predict", "saved", "-", "--threshold", 1, input=lines).stdout


def test_formulas_stay_text(fit):
    fit()
    records = [{"text": "=1+bread", "n": 2**63 - 1, "tags": ["a"]}, {"text": "@goal", "n": None}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert "2 cells" in lleinc("predict", "saved", "in.jsonl", "--out", "out.csv").stderr
    assert [row[0] for row in csv_rows("out.csv")[1:]] == ["'=1+bread", "'@goal"]
    lleinc("predict", "saved", "in.jsonl", "--out", "out.csv", "--verbatim")
    assert csv_rows("out.csv")[1][:3] == ["=1+bread", str(2**63 - 1), '["a"]']
    lleinc("predict", "saved", "in.jsonl", "--out", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+bread", "s")

    lleinc("predict", "saved", "in.jsonl", "--out", "out.jsonl")
    written = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [{key: row[key] for key in list(row)[:-2]} for row in written] == records
    original = pa.Table.from_pylist(records)
    pq.write_table(original, "in.parquet")
    lleinc("predict", "saved", "in.parquet", "--out", "out.parquet")
    assert pq.read_table("out.parquet").select(original.column_names).to_pylist() == original.to_pylist()


def test_a_failed_prediction_loses_nothing(fit, monkeypatch):
    fit()
    monkeypatch.setattr(reading, "CHUNK", 2)
    Path("out.csv").write_text("earlier")
    Path("in.csv").write_text(CLEAN + "a,b,c\n")
    lleinc("predict", "saved", "in.csv", "--out", "out.csv", status=1)
    assert Path("out.csv").read_text() == "earlier"
    assert "is the input" in lleinc("predict", "saved", "train.csv", "--out", "train.csv", status=1).stderr
    assert "no saved classifier" in lleinc("predict", "nowhere", "train.csv", status=1).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv", "saved", "train.csv"]


@pytest.mark.parametrize("method", ["lleinc", "proto"])
def test_evaluate_agrees_with_scikit_learn_and_its_page_is_inert(fit, method):
    fit("train.csv", "--method", method)
    texts = [f"{NEW[0]} <script>", *NEW[1:]]
    labels = ["sky", "[red]<b>", *TRUTH[2:]]
    pd.DataFrame({"text": texts, "label": labels}).to_csv("test.csv", index=False)
    result = lleinc("evaluate", "saved", "test.csv", "--html", "page.html")
    answers = PromptClassifier.load("saved").predict(texts)
    assert f"Accuracy: {accuracy_score(labels, answers):.1%}" in result.stdout
    assert f"Macro-F1: {f1_score(labels, answers, average='macro'):.1%}" in result.stdout
    assert "[red]<b>" in result.stdout
    assert "no class '[red]<b>'" in result.stderr
    page = Path("page.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search("<script|src=|href=|url\\(", page)
    assert (page.count("<circle"), page.count('class="mistake"')) == (9, (answers != labels).sum())


def test_audit_and_suggest(fit):
    Path("train.csv").write_text(CLEAN.replace(",food", " \x1b,sky", 1))
    fit()
    listed = lleinc("audit", "saved", "--out", "audit.csv").stdout
    assert "1 of 15 examples" in listed
    assert f"{TEXTS[0]} \\x1b" in listed
    assert len(csv_rows("audit.csv")) == 16
    Path("train.csv").write_text(CLEAN)
    fit()
    pd.DataFrame({"id": range(10), "text": [*NEW, "goal cloud goal cloud"]}).to_csv("pool.csv", index=False)
    lleinc("suggest", "saved", "pool.csv", "--count", 1, "--out", "next.csv")
    assert csv_rows("next.csv") == [["id", "text"], ["9", "goal cloud goal cloud"]]


def test_pairs_and_remembered_columns(fit, model_folder):
    TRAIN.assign(first="the").rename(columns={"text": "second"}).to_csv("pairs.csv", index=False)
    flags = ("--text-column", "FIRST", "--text-b-column", "second", "--model", model_folder("roberta"))
    lleinc("fit", "pairs.csv", "--out", "saved", *flags)
    result = lleinc("evaluate", "saved", "pairs.csv")
    assert "Accuracy: 100.0%" in result.stdout
    assert "15 of these texts are among the training examples" in result.stderr


def test_a_lone_column_without_a_known_header_is_not_guessed(fit):
    fit()
    Path("in.csv").write_text("\n".join(NEW))
    assert "--text-column" in lleinc("predict", "saved", "in.csv", status=1).stderr


def test_a_workbooks_cells_come_through(fit):
    fit()
    book = openpyxl.Workbook()
    rows = [("text", "n", "lookup"), (NEW[0], 7, "#N/A"), (None, None, None), (NEW[-1], None, "007")]
    for row in rows:
        book.active.append(row)
    book.save("in.xlsx")
    lleinc("predict", "saved", "in.xlsx", "--out", "out.xlsx")
    assert [row[:4] for row in openpyxl.load_workbook("out.xlsx").active.values] == [
        (*row, answer) for row, answer in zip(rows, ["prediction", "food", None, "sky"])
    ]
    lleinc("predict", "saved", "in.xlsx", "--out", "out.parquet")
    assert pq.read_table("out.parquet")["n"].to_pylist() == [7, None, None]


def test_fitting_over_a_folder_says_what_it_drops_and_spares_a_newer_one(fit):
    fit()
    index = Path("saved/classifier.json")
    index.chmod(0o600)
    TRAIN[1:].to_csv("train.csv", index=False)
    assert "dropping 1 texts" in fit().stderr
    assert index.stat().st_mode & 0o777 == 0o600
    index.write_text('{"format": 99}')
    assert "newer than this release" in fit(status=1).stderr
