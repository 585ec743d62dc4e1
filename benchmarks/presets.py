"""Accuracy and speed of the presets and of single models, from nothing but texts and labels."""

import numpy as np
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.classifier import prompts
from openprompt_lleinc.classifier.corpus import Corpus, Row, distinct
from openprompt_lleinc.classifier.fitted import Fitted
from openprompt_lleinc.classifier.reader import Reader
from openprompt_lleinc.classifier.setups import PRESETS, choose

from draws import arguments, draw, read, seconds

SHOTS = {"sst2": 16, "agnews": 4, "trec": 4, "banking77": 8, "tnews": 16}
MODELS = [
    "FacebookAI/roberta-large",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "sentence-transformers/all-mpnet-base-v2",
]


def rows(table):
    return distinct(list(map(Row, table.text, table.label)))


def accuracy(args, task, model, preset):
    """The mean of ten draws. It calls what PromptClassifier calls, but reads each text only once."""
    pool, test = read(args, task)
    reader = Reader(*choose(model, preset, None, 256, list(pool.text)), args.cache)
    words = prompts.label_words(sorted(set(pool.label)), None)
    corpus = Corpus().with_rows(rows(pool), lambda texts: reader.states(texts, False))
    fits = [
        Fitted(corpus.with_rows(rows(draw(pool, SHOTS[task], seed)), None), reader, "lleinc", words, True)
        for seed in range(10)
    ]
    features = fits[0].features(reader, reader.states(list(test.text), False))
    return 100 * np.mean([np.array(fit.classes)[fit.logits(features).argmax(dim=1)] == test.label for fit in fits])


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
        figures = [f"{task} {accuracy(args, task, *choice):.1f}" for task in args.tasks]
        print(name, *figures, "" if args.no_speed else speed(args, *choice), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
