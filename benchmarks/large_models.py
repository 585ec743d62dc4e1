"""The classifier beside a large language model's recorded answers."""

import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pandas as pd
from sklearn.base import clone

from .harness import CLASSIFIER, benchmark, classifier_for, seconds
from .internals import remembering

RECORDED_TASKS = [
    *("media_bias", "review_stars", "laws_en", "laws_environment", "phrasebank", "numeric_claims", "party_uk"),
    *("scotus_gpt41", "earnings_optimistic", "earnings_cautious"),
]
SHARE = 0.3


def _load(args, task):
    rows = pd.read_json(args.data / f"{task}.jsonl", lines=True, dtype=False).head(args.rows)
    codebook = json.loads((args.data / f"{task}.json").read_text("utf-8"))
    rows["label"] = rows.label.astype(str)
    rows["group"] = rows.get("group", rows.index)
    classes = {name: text for name, text in codebook["descriptions"].items() if name in set(rows.label)}
    return rows, codebook["question"], classes


def _local(args, question):
    return classifier_for(args, args.model, question=None if args.model == "fast" else question)


def _figures(local, rows, classes, labels, seed):
    """No test row is an edit of an example."""
    rows = rows.sample(frac=1, random_state=seed)
    train = rows.head(labels)
    test = rows[~rows.group.isin(train.group)]
    both = ["text", "answer"]
    joined = clone(local).set_params(llm_column="answer").fit(train[both], train.label, classes=classes)
    result = joined.evaluate(test[both], test.label)
    figures = {
        "large model": result.llm_accuracy,
        "local": joined.set_params(llm_share=0).score(test[both], test.label),
        "joined": result.accuracy,
        "confidence": sum(own.confidence for own in result.predictions) / len(test),
        f"at {SHARE}": joined.set_params(llm_share=SHARE).score(test[both], test.label),
        "asked": sum(own.llm != 0 for own in joined.explain(test[both])) / len(test),
    }
    shuffled = rows.assign(answer=rows.answer.sample(frac=1, random_state=seed + 1).to_numpy())[both]
    joined.set_params(llm_share=1).fit(shuffled.loc[train.index], train.label, classes=classes)
    return figures | {"shuffled": joined.score(shuffled.loc[test.index], test.label)}


@benchmark("data", model="balanced", tasks=RECORDED_TASKS, labels=[0, 16, 32, 128], draws=5, rows=450, **CLASSIFIER)
def recorded(args):
    """The accuracy with and without the recorded answers, by the number of random labels."""
    found = {}
    for task in args.tasks:
        rows, question, classes = _load(args, task)
        local = _local(args, question)
        with remembering():
            for labels in args.labels:
                for seed in range(args.draws if labels else 1):
                    found[labels, task, seed] = _figures(local, rows, classes, labels, seed)
    by_task = 100 * pd.DataFrame(found).T.groupby(level=[0, 1]).mean()
    print(by_task.round(1).to_string(), by_task.groupby(level=0).mean().round(1).to_string(), sep="\n\n")


@benchmark("data", model="balanced", tasks=["media_bias"], examples=100, draws=100, rows=450, **CLASSIFIER)
def counting(args):
    """The width of `count`'s intervals and how often they hold, with and without the answers."""
    found = []
    for task in args.tasks:
        rows, question, classes = _load(args, task)
        truth = rows.label.value_counts(normalize=True)
        local = _local(args, question)
        ways = {"local": (local, "text"), "joined": (clone(local).set_params(llm_column="answer"), ["text", "answer"])}
        with remembering():
            for seed in range(args.draws):
                sample = rows.sample(args.examples, random_state=seed)
                for way, (classifier, columns) in ways.items():
                    classifier.fit(sample[columns], sample.label, classes=classes)
                    try:
                        counted = classifier.count(rows[columns], sample[columns], sample.label)
                    except ValueError as error:  # By chance, a random sample may not look like one.
                        print(f"Draw {seed} is refused: {error}")
                        continue
                    holds = truth[counted.index].between(counted.low, counted.high)
                    found.append((task, way, (counted.high - counted.low).mean(), holds.mean()))
    table = pd.DataFrame(found, columns=["task", "way", "width", "holds"])
    print((100 * table.groupby(["task", "way"]).mean()).round(1).to_string())


class _SlowServer(ThreadingHTTPServer):
    """It gives each text's recorded answer, after a second."""

    request_queue_size = 128

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), _SlowReply)
        self.answers = answers
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _SlowReply(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = json.loads(request["messages"][-1]["content"].removeprefix("Text: "))
        message = {"role": "assistant", "content": str(self.server.answers.get(text))}
        time.sleep(1)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}]}).encode())

    def log_message(self, *given):
        """It prints nothing."""


@benchmark("data", model="balanced", tasks=["media_bias"], examples=32, rows=450, dtype=None)
def server(args):
    """The texts that are classified in a second, when each reply takes a second."""
    args.cache = None
    for task in args.tasks:
        rows, question, classes = _load(args, task)
        train, test = rows[: args.examples], rows[args.examples :]
        with (
            _SlowServer(dict(zip(rows.text, rows.answer))) as slow,
            tempfile.TemporaryDirectory() as folder,
            mock.patch.dict("os.environ", XDG_CACHE_HOME=folder),
        ):
            classifier = _local(args, question).set_params(
                llm="slow", llm_url=f"http://127.0.0.1:{slow.server_port}/v1"
            )
            classifier.fit(train.text, train.label, classes=classes)
            print(f"{task}: {len(test) / seconds(classifier.predict, test.text):.1f} texts a second")
