"""Plots a class's recall against its number of examples, on the states that real_states.py has stored.

The class gains one example at a time, while the others keep theirs. The table gives the largest step.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from episodes import StoredTask, class_figures
from real_tasks import answers


def recalls(task, column, other_examples, seed):
    """The class's recall at each size from 2 to all that the pool has, up to 512."""
    order = torch.randperm(len(task.is_random), generator=torch.Generator().manual_seed(seed))
    has_class = task.targets[order, column] > 0
    members, others = order[has_class][:512], order[~has_class][:other_examples]
    for size in range(2, len(members) + 1):
        figures = class_figures(task, *answers(task, task.fit(torch.cat([others, members[:size]]))))
        yield 100 * float(figures["right"][column] / figures["share"][column])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="tasks' files of states")
    parser.add_argument("--others", type=int, default=20, help="the other classes' examples in all")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("class-sizes.png"))
    args = parser.parse_args()
    figure, all_axes = plt.subplots(1, len(args.files), figsize=(4 * len(args.files), 3.4), squeeze=False, sharey=True)
    for path, axes in zip(args.files, all_axes[0]):
        task = StoredTask.read(path)
        column = int(task.mix.argmax())  # Only the commonest class has examples enough.
        curves = np.array([list(recalls(task, column, args.others, seed)) for seed in range(args.draws)])
        sizes = np.arange(2, curves.shape[1] + 2)
        axes.semilogx(sizes, curves.T, color="#56b4e9", linewidth=0.6)
        axes.semilogx(sizes, curves.mean(axis=0), color="#0072b2", linewidth=2)
        ticks = [2, 8, 32, 128, 512]
        axes.set(title=task.name, xlabel=f"Examples of {task.about['classes'][column]!r}", ylim=(0, 100))
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        for least in (2, 16, 64):
            steps = np.abs(np.diff(curves[:, least - 2 :]))
            print(f"{task.name}, from {least} examples: the largest step is {steps.max():.1f} points")
    all_axes[0, 0].set_ylabel("Its recall, %")
    figure.savefig(args.out, dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    main()
