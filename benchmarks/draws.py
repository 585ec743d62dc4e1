"""What the classifier's benchmarks share: their arguments, their draws and a clock."""

import argparse
import time
from pathlib import Path
from unittest import mock

import pandas as pd
import torch
from openprompt_lleinc.features.joined import JoinedFeaturizer


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder for each task, with train.jsonl and test.jsonl")
    parser.add_argument("--cache", default="logs/states")
    parser.add_argument("--test-rows", type=int, default=500)
    return parser


def read(args, task):
    """The pool to draw from and the test rows. The pool has 40 rows a class, or 20 with over 20 classes."""
    train, test = (pd.read_json(args.data / task / f"{split}.jsonl", lines=True) for split in ("train", "test"))
    return train.groupby("label").head(40 if train.label.nunique() <= 20 else 20), test.head(args.test_rows)


def draw(pool, shots, seed):
    return pool.sample(frac=1, random_state=seed).groupby("label").head(shots)


def remembering():
    """Within this block, classifiers of one preset tokenise and look up each text once. Never time anything in it."""
    stock, known = JoinedFeaturizer.encode, {}

    def encode(featurizer, texts, blocks, chunk=None):
        if new := [text for text in texts if text not in known]:
            states = stock(featurizer, new, range(len(featurizer.blocks)))
            known.update({text: {block: own[row] for block, own in states.items()} for row, text in enumerate(new)})
        return {block: torch.stack([known[text][block] for text in texts]) for block in blocks}

    return mock.patch.object(JoinedFeaturizer, "encode", encode)


def seconds(action, *given):
    start = time.perf_counter()
    action(*given)
    return time.perf_counter() - start
