"""What an output may replace."""

import json
from pathlib import Path

import pandas as pd
import pytest

from samples import CLEAN, TABLE
from workspace import csv_rows, lleinc

COMMANDS = {
    "audit": ("audit", "saved"),
    "predict": ("predict", "saved", "new.txt"),
    "suggest": ("suggest", "saved", "new.txt"),
}
TEAMS = TABLE.rename(columns={"label": "Team"})
LABELLED = {
    "train.csv": lambda path: None,
    "case.csv": lambda path: path.write_text(CLEAN.replace("text,label", "text; TEAM ").replace(",", ";")),
    "late.csv": lambda path: path.write_text("text,Team\n" + "a,\n" * 600 + "b,food\n"),
    "broken.csv": lambda path: path.write_text("text,Team\na,food\nb,c,sky\n"),
    "windows.csv": lambda path: path.write_bytes("text,Team\ncafé,food\n".encode("cp1252")),
    "wide.csv": lambda path: TEAMS.to_csv(path, encoding="utf-16"),
    "titled.csv": lambda path: path.write_text("Tickets, March\ntext;Team\na;food\n"),
    "commas.tsv": lambda path: path.write_text("text (subject, body, footer)\tTeam\na\tfood\n"),
    "survey.csv": lambda path: path.write_text("What happened?,\nOpen-Ended Response,label\na,food\n"),
    "nested.jsonl": lambda path: path.write_text('{"text": "a", "meta": {"label": "food"}}\n'),
    "a.jsonl": lambda path: TEAMS.to_json(path, orient="records", lines=True),
    "a.xlsx": TEAMS.to_excel,
    "a.parquet": TEAMS.to_parquet,
}


@pytest.fixture
def saved(fit):
    TEAMS.to_csv("train.csv", index=False)
    Path("new.txt").write_text("my bread\n")
    fit()


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_labelled_rows_are_replaced_only_by_force(saved, command):
    for name, write in LABELLED.items():
        write(Path(name))
        before = Path(name).read_bytes()
        assert "add --force" in lleinc(*command, "--out", name, status=1).stderr
        assert Path(name).read_bytes() == before
    lleinc(*command, "--out", "case.csv", "--force")
    assert csv_rows("case.csv")[0][0] == "text"


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_other_files_are_replaced(saved, command):
    for content in (b"", b"earlier", b"\n", b"text,Team\nTarget,\n", b"id,price\n1,2\n"):
        Path("out.csv").write_bytes(content)
        lleinc(*command, "--out", "out.csv")
        assert Path("out.csv").read_bytes() != content


def test_a_command_replaces_its_own_output_but_not_anothers(fit):
    fit()
    for _ in range(2):
        lleinc("predict", "saved", "train.csv", "--out", "answers.csv")
        lleinc("audit", "saved", "--out", "audit.csv")
    assert "add --force" in lleinc("audit", "saved", "--out", "answers.csv", status=1).stderr
    assert "prediction" in pd.read_csv("answers.csv")


def test_a_read_only_file_is_refused_and_a_link_is_written_through(saved):
    Path("real.csv").write_text("earlier")
    Path("link.csv").symlink_to("real.csv")
    lleinc("audit", "saved", "--out", "link.csv")
    assert Path("link.csv").is_symlink()
    assert len(csv_rows("real.csv")) == 16
    Path("real.csv").chmod(0o444)
    assert "is read-only" in lleinc(*COMMANDS["predict"], "--out", "link.csv", "--force", status=1).stderr
    assert len(csv_rows("real.csv")) == 16


def test_fit_replaces_a_damaged_classifier_but_not_another_programs_file(fit):
    index = Path("saved/classifier.json")
    index.parent.mkdir()
    index.write_text('{"format": 1, "layers": []}')
    assert "not a saved classifier of ours" in fit(status=1).stderr
    assert [json.loads(path.read_text()) for path in index.parent.iterdir()] == [{"format": 1, "layers": []}]
    index.unlink()
    fit()
    index.write_text("")
    fit()
    assert len(json.loads(index.read_text())["rows"]) == 15


@pytest.mark.parametrize("first_line", ["Tickets March,", "Tickets", "sep=;"])
def test_labels_below_a_title_or_on_a_later_sheet_are_safe(fit, first_line):
    fit()
    Path("titled.csv").write_text(f"{first_line}\n{CLEAN.replace(',', ';') if ';' in first_line else CLEAN}")
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"notes": [first_line]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", startrow=2)
    for name in ("titled.csv", "book.xlsx"):
        assert "holds labelled rows" in lleinc("audit", "saved", "--out", name, status=1).stderr


def test_a_label_column_with_a_comma_in_its_name_is_safe_in_any_encoding(fit):
    TABLE.rename(columns={"label": "Art, grob"}).to_csv("own.csv", index=False)
    fit("own.csv")
    Path("old.csv").write_bytes('text,"Art, grob"\nStück,x\n'.encode("cp1252"))
    assert "add --force" in lleinc("audit", "saved", "--out", "old.csv", status=1).stderr


def test_an_earlier_tsv_output_with_tabs_and_line_breaks_in_a_text_is_replaced(saved):
    pd.DataFrame({"text": ["my\tbread\nbread", "a goal"]}).to_csv("new.csv", index=False)
    for _ in range(2):
        lleinc("predict", "saved", "new.csv", "--out", "out.tsv")
    assert csv_rows("out.tsv", delimiter="\t")[1][0] == "my\tbread\nbread"


@pytest.mark.parametrize(
    ("command", "column"), [("suggest", "Code 1"), ("predict", "label"), ("predict", "Checked"), ("audit", "Should be")]
)
def test_an_earlier_output_is_spared_once_someone_has_labelled_it(saved, command, column):
    for _ in range(2):
        lleinc(*COMMANDS[command], "--out", "out.csv")
    pd.read_csv("out.csv").assign(**{column: "food"}).to_csv("out.csv", index=False)
    assert "add --force" in lleinc(*COMMANDS[command], "--out", "out.csv", status=1).stderr
    assert set(pd.read_csv("out.csv")[column]) == {"food"}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_codebook_is_spared(saved, command):
    Path("book.csv").write_text("name,description\nfood,bread\n")
    assert "add --force" in lleinc(*command, "--out", "book.csv", status=1).stderr


@pytest.mark.parametrize(("command", "column"), [("suggest", "Queue"), ("predict", "label")])
@pytest.mark.parametrize("given", [None, "sky"])
def test_labels_that_were_typed_into_a_copied_column_are_spared(saved, command, column, given):
    pd.DataFrame({"text": ["my bread", "a goal"], column: [given, "food"]}).to_csv("pool.csv", index=False)
    for _ in range(2):
        lleinc(command, "saved", "pool.csv", "--out", "out.csv")
    pd.read_csv("out.csv").assign(**{column: "food"}).to_csv("out.csv", index=False)
    assert "add --force" in lleinc(command, "saved", "pool.csv", "--out", "out.csv", status=1).stderr
    assert pd.read_csv("out.csv")[column].tolist() == ["food", "food"]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize("labels", [["+ve", None, "Café "], [1, None, 2.5], [["a", "b"], [], ["é"]]])
def test_labels_that_were_only_copied_are_replaced_in_any_format(saved, ending, labels):
    pool = pd.DataFrame({"text": ["=my bread", "a goal", "a\r\ncloud"], "label": labels})
    pool.to_json("pool.jsonl", orient="records", lines=True)
    lleinc("predict", "saved", "pool.jsonl", "--out", f"out.{ending}")
    before = Path(f"out.{ending}").read_bytes()
    lleinc("predict", "saved", "pool.jsonl", "--out", f"out.{ending}", "--probabilities")
    assert Path(f"out.{ending}").read_bytes() != before


def test_an_empty_column_of_any_name_is_spared_once_it_is_filled_in(saved):
    pd.DataFrame({"text": ["my bread", "a goal"], "Coder 2": None}).to_csv("pool.csv", index=False)
    for _ in range(2):
        lleinc("predict", "saved", "pool.csv", "--out", "out.csv")
    pd.read_csv("out.csv").assign(**{"Coder 2": [None, "food"]}).to_csv("out.csv", index=False)
    assert "add --force" in lleinc("predict", "saved", "pool.csv", "--out", "out.csv", status=1).stderr


def test_predictions_are_replaced_whatever_options_wrote_them_and_whatever_the_rows_were(saved):
    pd.DataFrame({"text": ["my bread"], "id": 1, "confidence": "high"}).to_csv("pool.csv", index=False)
    lleinc("predict", "saved", "pool.csv", "--out", "out.csv", "--explain", "--probabilities", "--max-novelty", "0.9")
    pd.DataFrame({"text": ["a goal"], "id": 2, "confidence": "low"}).to_csv("pool.csv", index=False)
    lleinc("predict", "saved", "pool.csv", "--out", "out.csv")
    assert list(pd.read_csv("out.csv")) == ["text", "id", "confidence", "prediction", "confidence_2"]


def test_an_audit_is_replaced_after_a_fit_to_corrected_labels(saved, fit):
    lleinc("audit", "saved", "--out", "audit.csv")
    TEAMS.assign(Team=TEAMS.Team.replace("food", "meals")).to_csv("train.csv", index=False)
    fit("train.csv", "--force")
    lleinc("audit", "saved", "--out", "audit.csv")
    assert "meals" in set(pd.read_csv("audit.csv").label)


@pytest.mark.parametrize("to_rival", [True, False])
def test_an_audit_is_spared_once_a_label_is_corrected_in_it(saved, to_rival):
    lleinc("audit", "saved", "--out", "audit.csv")
    audited = pd.read_csv("audit.csv")
    (third_class,) = set(TEAMS.Team) - set(audited.loc[0, ["label", "rival"]])
    audited.loc[0, "label"] = audited.loc[0, "rival"] if to_rival else third_class
    audited.to_csv("audit.csv", index=False)
    assert "add --force" in lleinc("audit", "saved", "--out", "audit.csv", status=1).stderr


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize("labels", [["+ve", "=x", "Café "], [1, 2, 3], [True, False, True], [["é", "b"], ["a"], ["b"]]])
def test_an_untouched_audit_is_replaced_in_any_format(fit, ending, labels):
    renamed = dict(zip(TABLE.label.unique(), labels))
    table = TABLE.assign(text="=" + TABLE.text, label=[renamed[label] for label in TABLE.label])
    table.to_json("odd.jsonl", orient="records", lines=True)
    fit("odd.jsonl")
    lleinc("audit", "saved", "--out", f"audit.{ending}")
    before = Path(f"audit.{ending}").stat().st_mtime_ns
    lleinc("audit", "saved", "--out", f"audit.{ending}")
    assert Path(f"audit.{ending}").stat().st_mtime_ns > before


def test_an_audit_of_tags_is_replaced(fit):
    TABLE.assign(label=[[label] for label in TABLE.label]).to_json("tags.jsonl", orient="records", lines=True)
    fit("tags.jsonl")
    for _ in range(2):
        lleinc("audit", "saved", "--out", "audit.csv")
    audited = pd.read_csv("audit.csv")
    assert (audited.label == audited.rival).any()


@pytest.mark.parametrize("command", ["audit", "predict"])
def test_a_coded_sample_is_spared_by_the_other_commands(saved, command):
    lleinc(*COMMANDS["suggest"], "--out", "out.csv")
    pd.read_csv("out.csv").assign(coder1="food").to_csv("out.csv", index=False)
    assert "add --force" in lleinc(*COMMANDS[command], "--out", "out.csv", status=1).stderr
