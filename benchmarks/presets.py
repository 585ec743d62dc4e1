"""Accuracy and speed of the presets and of single models, from nothing but texts and labels."""

import numpy as np
from draws import arguments, draw, read, remembering, seconds
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.features.presets import PRESETS
from sklearn.metrics import accuracy_score, balanced_accuracy_score

SHOTS = {"sst2": 16, "agnews": 4, "trec": 4, "banking77": 8, "tnews": 16, "counterfactual_de": 8}
UNEVEN = ["counterfactual_de"]
MODELS = [
    "FacebookAI/roberta-large",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "sentence-transformers/all-mpnet-base-v2",
]


def score(classifier, task, test):
    metric = balanced_accuracy_score if task in UNEVEN else accuracy_score
    return metric(test.label, classifier.predict(test.text))


def accuracy(args, task, shots, model=None, preset=None):
    """The mean of ten draws, without and with early answers."""
    pool, test = read(args, task)
    classifier, scores = PromptClassifier(model, preset=preset, cache=args.cache, progress=False), []
    with remembering():
        for seed in range(10):
            train = draw(pool, shots, seed)
            classifier.fit(train.text, train.label)
            scores.append([score(classifier.set_params(early=early), task, test) for early in (False, True)])
    return 100 * np.mean(scores, axis=0)


def speed(args, model, preset):
    """On SST-2, with the models loaded and nothing cached."""
    pool, test = read(args, "sst2")
    train, few = draw(pool, 16, 0), draw(pool, 1, 0)
    classifier = PromptClassifier(model, preset=preset, progress=False).fit(few.text, few.label)
    fitting, predicting = seconds(classifier.fit, train.text, train.label), seconds(classifier.predict, test.text[:64])
    return f"fit {fitting:.1f} s, {64 / predicting:.1f} texts a second"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--tasks", nargs="*", default=list(SHOTS)[:4], choices=SHOTS)
    parser.add_argument("--models", nargs="+", default=[*PRESETS, *MODELS], help="presets or models")
    parser.add_argument("--no-speed", action="store_true")
    args = parser.parse_args()
    for name in args.models:
        choice = (None, name) if name in PRESETS else (name, None)
        figures = [
            "{} {:.1f} / {:.1f}".format(task, *accuracy(args, task, SHOTS[task], *choice)) for task in args.tasks
        ]
        print(name, *figures, "" if args.no_speed else speed(args, *choice), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
