"""Accuracy and encoding speed of the verbalizers on SST-2, with a frozen model.

The data folder holds train.jsonl and test.jsonl, whose rows have a `text` and a `label`
(`negative` or `positive`).
"""

import argparse
import json
import time
from pathlib import Path

import openprompt_lleinc  # noqa: F401
import torch
from openprompt import PromptDataLoader, PromptForClassification
from openprompt.data_utils import FewShotSampler, InputExample
from openprompt.plms import load_plm
from openprompt.prompts import ManualTemplate, ManualVerbalizer
from openprompt_lleinc import EnsembleVerbalizer, LLEINCVerbalizer, ProtoVerbalizer
from openprompt_lleinc.verbalizers.inference import read_loader

WORDS = {"negative": "terrible", "positive": "great"}
CLASSES = list(WORDS)
STOCK_ROWS = 32


def read(path):
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    return [InputExample(index, row["text"], label=CLASSES.index(row["label"])) for index, row in enumerate(rows)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="FacebookAI/roberta-large")
    parser.add_argument("--shots", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()

    pool, test = read(args.data / "train.jsonl"), read(args.data / "test.jsonl")
    plm, tokenizer, _, wrapper = load_plm("auto", args.model)
    template = ManualTemplate(tokenizer, '{"placeholder": "text_a"} It was {"mask"}.')
    manual = ManualVerbalizer(tokenizer, CLASSES, label_words=WORDS)
    model = PromptForClassification(plm, template, manual, freeze_plm=True).eval()
    options = {
        "tokenizer": tokenizer,
        "tokenizer_wrapper_class": wrapper,
        "max_seq_length": 256,
        "batch_size": 4,
    }

    pool_states = read_loader(model, PromptDataLoader(pool, template, **options))  # also warms the model up
    start = time.perf_counter()
    test_states = read_loader(model, PromptDataLoader(test, template, **options))
    zero_shot = test_states.logits(manual)
    fast_rate = len(test) / (time.perf_counter() - start)
    start = time.perf_counter()
    with torch.no_grad():
        stock = torch.cat([model(batch) for batch in PromptDataLoader(test[:STOCK_ROWS], template, **options)])
    stock_rate = len(stock) / (time.perf_counter() - start)

    def accuracy(logits):
        return 100 * (logits.argmax(dim=1) == test_states.labels).double().mean().item()

    c = args.shots - 1
    paper = {"n_neighbors": c, "n_components": min(20, 2 * c), "query_neighbors": c, "n_votes": c}
    methods = {
        "LLE-INC": LLEINCVerbalizer(tokenizer, CLASSES),
        "LLE-INC with label words": LLEINCVerbalizer(tokenizer, CLASSES, label_words=WORDS),
        "LLE-INC, the paper's settings": LLEINCVerbalizer(tokenizer, CLASSES, **paper),
        "ProtoVerb": ProtoVerbalizer(tokenizer, plm, CLASSES),
        "Ensemble of manual and ProtoVerb": EnsembleVerbalizer([manual, ProtoVerbalizer(tokenizer, plm, CLASSES)]),
    }
    sampler = FewShotSampler(num_examples_per_label=args.shots)
    draws = [[example.guid for example in sampler(pool, seed=seed)] for seed in range(args.seeds)]
    print(f"{args.model}, {len(test)} test rows, {args.shots} shots, {args.seeds} seeds")
    print(f"{'Manual verbalizer alone':<34}{accuracy(zero_shot):.1f}")
    for name, verbalizer in methods.items():
        scores = []
        for draw in draws:
            verbalizer.learn(pool_states.select(draw))
            scores.append(accuracy(test_states.logits(verbalizer)))
        print(f"{name:<34}{torch.tensor(scores).mean():.1f} ({torch.tensor(scores).std():.1f})")
    print(f"Texts a second: {fast_rate:.2f} fast, {stock_rate:.2f} stock; {fast_rate / stock_rate:.1f} times")
    print(f"Largest difference from stock logits: {(stock - zero_shot[:STOCK_ROWS]).abs().max():.1e}")


if __name__ == "__main__":
    main()
