"""PromptClassifier() against SetFit, both with their defaults and on the same draws. It needs `pip install setfit`."""

import tempfile

import pandas as pd
from datasets import Dataset
from draws import arguments, draw, read, seconds
from openprompt_lleinc import PromptClassifier
from setfit import SetFitModel, Trainer, TrainingArguments

SHOTS = {"sst2": 16, "agnews": 4, "trec": 4}


def setfit(train, test, seed):
    model = SetFitModel.from_pretrained("sentence-transformers/all-mpnet-base-v2")
    with tempfile.TemporaryDirectory() as scratch:
        options = TrainingArguments(output_dir=scratch, seed=seed, save_strategy="no", report_to="none")
        taken = seconds(Trainer(model, options, train_dataset=Dataset.from_pandas(train[["text", "label"]])).train)
    return {"SetFit": 100 * (test.label == model.predict(test.text.tolist())).mean(), "SetFit's seconds": taken}


def ours(train, test, cache):
    """Like SetFit's, the time leaves out loading the models. It uses no cached state."""
    accuracy = PromptClassifier(cache=cache, progress=False).fit(train.text, train.label).score(test.text, test.label)
    return {
        "ours": 100 * accuracy,
        "our seconds": seconds(PromptClassifier(progress=False).fit, train.text, train.label),
    }


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args, results = parser.parse_args(), {}
    for task, shots in SHOTS.items():
        pool, test = read(args, task)
        for seed in args.seeds:
            train = draw(pool, shots, seed)
            results[task, seed] = {**setfit(train, test, seed), **ours(train, test, args.cache)}
            print(task, seed, results[task, seed], flush=True)
    table = pd.DataFrame(results).T.groupby(level=0).mean()
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(1))


if __name__ == "__main__":
    main()
