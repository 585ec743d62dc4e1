"""Plots scores against the number of labels, from the files that comparison.py's --out has written."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

LINES = {
    "best": ("The default preset", "#0072b2"),
    "fast": ("fast", "#009e73"),
    "tfidf": ("TF-IDF with logistic regression", "#999999"),
}
# Laurer et al. published these macro-F1 scores for a fine-tuned DeBERTa-v3 on the source of sotu_topics.
FINE_TUNED_ON_SOTU = {100: 44.8, 500: 53.6}
TICKS = [32, 128, 512]


def draw_lines(axes, files):
    scores = pd.concat(map(pd.read_csv, files))
    scores = scores[scores.setting.str.endswith("at random")]
    scores["labels"] = scores.setting.str.split().str[0].astype(int)
    by_task = scores.pivot_table("score", ["method", "labels"], "task")
    for method, (name, colour) in LINES.items():
        means = by_task.loc[method].mean(axis=1, skipna=False)
        axes.semilogx(means.index, means, marker="o", color=colour, label=name)
    axes.set_xticks(TICKS, map(str, TICKS))
    axes.minorticks_off()
    axes.set_xlabel("Labelled texts, drawn at random")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=Path, nargs="+", required=True, help="balanced accuracies on several tasks")
    parser.add_argument("--sotu", type=Path, nargs="+", required=True, help="macro-F1 scores on sotu_topics")
    parser.add_argument("--out", type=Path, default=Path("labels.png"))
    args = parser.parse_args()
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))
    draw_lines(left, args.tasks)
    left.set(title="Seven tasks", ylabel="Balanced accuracy")
    draw_lines(right, args.sotu)
    published = FINE_TUNED_ON_SOTU.keys(), FINE_TUNED_ON_SOTU.values()
    right.plot(*published, "s--", color="#d55e00", label="Fine-tuned DeBERTa-v3, as published")
    right.set(title="22 political topics", ylabel="Macro-F1")
    figure.legend(*right.get_legend_handles_labels(), loc="upper center", bbox_to_anchor=(0.5, -0.05), ncols=4)
    figure.savefig(args.out, dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    main()
