"""The time of a training step with each of our verbalizers, against one with ManualVerbalizer."""

import argparse
import statistics
import time
from pathlib import Path

import openprompt_lleinc  # noqa: F401
import torch
from openprompt import PromptDataLoader, PromptForClassification
from openprompt.plms import load_plm
from openprompt.prompts import ManualTemplate, ManualVerbalizer
from openprompt_lleinc import LLEINCVerbalizer, ProtoVerbalizer
from verbalizers import CLASSES, WORDS, read

BATCH_SIZE = 32
BATCHES = 4
EPOCHS = 3


def step_seconds(model, optimizer, batch):
    start = time.perf_counter()
    torch.nn.functional.cross_entropy(model(batch), batch["label"]).backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="SST-2's folder")
    parser.add_argument("--model", default="distilbert/distilroberta-base")
    args = parser.parse_args()

    plm, tokenizer, _, wrapper = load_plm("auto", args.model)
    template = ManualTemplate(tokenizer, '{"placeholder": "text_a"} It was {"mask"}.')
    rows = read(args.data / "train.jsonl")[: BATCHES * BATCH_SIZE]
    options = {"tokenizer": tokenizer, "tokenizer_wrapper_class": wrapper, "max_seq_length": 48}
    loader = PromptDataLoader(rows, template, batch_size=BATCH_SIZE, shuffle=True, **options)
    optimizer = torch.optim.AdamW(plm.parameters(), lr=1e-5)
    models = {
        kind.__name__: PromptForClassification(plm, template, kind(tokenizer, classes=CLASSES, label_words=WORDS))
        for kind in (ManualVerbalizer, LLEINCVerbalizer, ProtoVerbalizer)
    }
    seconds = {name: [] for name in models}
    for _ in range(EPOCHS):  # The verbalizers take turns, so that a change in the machine's load affects all alike.
        for name, model in models.items():
            seconds[name] += [step_seconds(model.train(), optimizer, batch) for batch in loader]

    # In the first epoch, our verbalizers have few examples yet.
    medians = {name: statistics.median(steps[BATCHES:]) for name, steps in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.2f} s a step, or {median / medians['ManualVerbalizer']:.2f} times")


if __name__ == "__main__":
    main()
