"""The rows that surveys and labelling tools export beside the examples."""

import re
from pathlib import Path

import pandas as pd

from ..messages import note
from .values import is_missing

# Qualtrics writes each question and its identifier under the header, and SurveyMonkey the kind of each answer.
_SURVEY_HEADER = re.compile(r'\{"ImportId":.*|Response ID|Open-Ended Response')
_MOST_SURVEY_HEADERS = 2
_ROWS_COMPARED = 100
_VERDICT_COLUMN = "answer"
_VERDICTS = {"accept", "reject", "ignore"}


def without_survey_headers(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The start of a table, without the further header rows of a survey."""
    is_marker = table.head(_ROWS_COMPARED).astype(object).map(lambda cell: bool(_SURVEY_HEADER.fullmatch(str(cell))))
    markers = is_marker.to_numpy(dtype=bool)
    # A value that recurs in its column is data.
    is_header = markers[:_MOST_SURVEY_HEADERS, markers.sum(axis=0) == 1].any(axis=1)
    count = max((position for position, found in enumerate(is_header, 1) if found), default=0)
    if count:
        note(
            f"The header of {path} goes on to row {table.index[count - 1]}, as a survey's does. Those rows are skipped."
        )
    return table.iloc[count:]


def accepted_rows(table: pd.DataFrame, label_columns: list[str]) -> pd.DataFrame:
    """Prodigy keeps the rows that were ignored, and the labels that were rejected. Its verdict may be the label too."""
    if list(table.columns).count(_VERDICT_COLUMN) != 1:
        return table
    verdicts = ["" if is_missing(cell) else str(cell).strip().lower() for cell in table[_VERDICT_COLUMN].tolist()]
    if not any(verdicts) or not set(verdicts) <= {*_VERDICTS, ""}:
        return table
    unwanted = ["ignore"] if _VERDICT_COLUMN in label_columns else ["reject", "ignore"]
    kept = table[[verdict not in unwanted for verdict in verdicts]]
    if len(kept) < len(table):
        note(f"Skipped {len(table) - len(kept)} rows whose {_VERDICT_COLUMN!r} is {' or '.join(map(repr, unwanted))}.")
    return kept
