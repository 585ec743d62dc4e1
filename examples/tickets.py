"""The bundled, model-written support tickets, as OpenPrompt examples."""

import csv
from importlib.resources import files

import openprompt_lleinc
from openprompt.data_utils import InputExample

CLASSES = ["billing", "delivery", "software"]


def read(split):
    lines = (files(openprompt_lleinc) / "data" / f"tickets_{split}.csv").read_text("utf-8").splitlines()
    return [InputExample(text_a=row["text"], label=CLASSES.index(row["label"])) for row in csv.DictReader(lines)]


def count_right(predictions, examples):
    return f"{sum(p == example.label for p, example in zip(predictions, examples))} of {len(examples)} right"
