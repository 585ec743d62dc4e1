"""SetFit and transformers' zero-shot pipeline with their defaults, on the rows and draws of presets.py.

SetFit needs `pip install setfit`. No time includes loading a model.
"""

import tempfile
import time

import numpy as np
from draws import MPNET, SHOTS, arguments, draw, read, score, seconds
from transformers import pipeline


def setfit(args, task):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    (pool, test), figures = read(args, task), []
    for seed in range(args.draws):
        model = SetFitModel.from_pretrained(MPNET)
        train = Dataset.from_pandas(draw(pool, args.shots or SHOTS[task], seed)[["text", "label"]])
        with tempfile.TemporaryDirectory() as scratch:
            options = TrainingArguments(
                scratch, max_steps=args.max_steps, seed=seed, save_strategy="no", report_to="none"
            )
            training = seconds(Trainer(model, options, train_dataset=train).train)
        start = time.perf_counter()
        answers = model.predict(test.text.tolist())
        figures.append([score(task, test, answers), training, len(test) / (time.perf_counter() - start)])
    return "{:.1f}, after {:.0f} s of training, at {:.1f} texts a second".format(*np.mean(figures, axis=0))


def zero_shot(args, task):
    pool, test = read(args, task)
    test = test.sort_values("text", key=lambda texts: texts.str.len())  # This spares the batches most padding.
    classify = pipeline("zero-shot-classification", "facebook/bart-large-mnli")
    answers = classify(test.text.tolist(), sorted(set(pool.label)), batch_size=8)
    return f"{score(task, test, [answer['labels'][0] for answer in answers]):.1f}"


def main():
    peers = {peer.__name__: peer for peer in (setfit, zero_shot)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=peers, default=list(peers))
    parser.add_argument("--tasks", nargs="+", default=list(SHOTS)[:5], choices=SHOTS)
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--shots", type=int)
    parser.add_argument("--max-steps", type=int, default=-1, help="SetFit's steps grow with the square of the examples")
    args = parser.parse_args()
    for name in args.only:
        for task in args.tasks:
            print(f"{name} on {task}: {peers[name](args, task)}", flush=True)


if __name__ == "__main__":
    main()
