"""The classifier on data as people have it: partly unlabelled, out of scope, tagged and long."""

from functools import wraps
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from .data import balanced_pool, draw_shots, load_rows
from .harness import CLASSIFIER, MINILM, MPNET, benchmark, classifier_for
from .internals import remembering

SURROUNDINGS = ["sotu_topics", "court_arguments", "sst2"]


def over_draws(figures_of_draw):
    """A benchmark that prints the means of what a function yields for each draw, as names and figures."""

    @benchmark("data", model=MPNET, draws=10, test_rows=400, **CLASSIFIER)
    @wraps(figures_of_draw)
    def run(args):
        classifier = classifier_for(args, args.model)
        with remembering():
            figures = pd.DataFrame(dict(figures_of_draw(args, classifier, seed)) for seed in range(args.draws))
        print(figures.mean().round(1).to_string())

    return run


def balanced_accuracy(classifier, test):
    return 100 * balanced_accuracy_score(test.label, classifier.predict(test.text))


@over_draws
def unlabelled(args, classifier, seed):
    """The points gained at 8 shots from 200 unlabelled texts."""
    tasks = ["trec", "agnews", "complaints", "sst2"]
    for task, other_task in zip(tasks, tasks[1:] + tasks[:1]):
        pool, test = balanced_pool(args, task)
        train = draw_shots(pool, 8, seed)
        rows = load_rows(args, task).groupby("label").head(200).sample(frac=1, random_state=seed)
        is_major = rows.label == rows.label.iloc[0]
        kinds = {
            "even": rows,
            "95% one class": pd.concat([rows[is_major].head(190), rows[~is_major].head(10)]),
            "another task": balanced_pool(args, other_task)[1],
        }
        plain = balanced_accuracy(classifier.fit(train.text, train.label), test)
        for name, further in kinds.items():
            classifier.fit(train.text, train.label, further.text[:200])
            yield f"{task}, {name}", balanced_accuracy(classifier, test) - plain


@over_draws
def outliers(args, classifier, seed):
    """How well novelty tells CLINC150's out-of-scope queries from its ordinary ones."""
    pool, test = balanced_pool(args, "clinc150")
    out_of_scope = load_rows(args, "clinc150", "out_of_scope").head(args.test_rows)
    train = draw_shots(pool, 8, seed)
    classifier.fit(train.text, train.label)
    usual = np.array([prediction.novelty for prediction in classifier.classify(test.text)])
    strange = np.array([prediction.novelty for prediction in classifier.classify(out_of_scope.text)])
    yield "AUROC", 100 * roc_auc_score([0] * len(usual) + [1] * len(strange), [*usual, *strange])
    yield "kept at 0.95", 100 * (usual <= 0.95).mean()
    yield "caught", 100 * (strange > 0.95).mean()


@over_draws
def precision(args, classifier, seed):
    """How many texts get a prediction under a promised precision of 0.95, and how many of those are right."""
    for task in ("trec", "agnews", "banking77", "clinc150"):
        pool, test = balanced_pool(args, task)
        train = draw_shots(pool, 16, seed)
        classifier.fit(train.text, train.label).set_params(precision=0.95, class_mix="even")
        result = classifier.evaluate(test.text, test.label)
        classifier.set_params(precision=None, class_mix=None)
        yield f"{task}: predicted", 100 * result.coverage
        yield f"{task}: right where predicted", 100 * result.accuracy / result.coverage if result.coverage else np.nan


@over_draws
def tags(args, classifier, seed):
    """The micro-F1 on the many tags of NLU++."""
    rows = load_rows(args, "nlupp_banking")
    test = load_rows(args, "nlupp_banking", "test")
    for count in (104, 208, len(rows)):
        train = rows.iloc[np.arange(104 * seed, 104 * seed + count) % len(rows)]  # The source's folds have 104 rows.
        result = classifier.fit(train.text, train.label).evaluate(test.text, test.label)
        yield f"micro-F1 with {count} rows", 100 * result.micro_f1


def among_news(args, texts, words, random, in_mid_sentence=False):
    """Each text at a random place among so many words of news: between two sentences, or anywhere."""
    news = load_rows(args, "agnews", "test").text
    hidden = []
    for text in texts:
        start = 40 * random.integers(5)
        filler = " ".join(news[start : start + 40]).split()[:words]
        places = [place for place in range(words) if in_mid_sentence or not place or filler[place - 1].endswith(".")]
        place = random.choice(places)
        hidden.append(" ".join([*filler[:place], text, *filler[place:]]))
    return hidden


@over_draws
def long_texts(args, classifier, seed):
    """The examples are Banking77's short requests, and the test requests stand among news."""
    pool, test = balanced_pool(args, "banking77")
    train = draw_shots(pool, 8, seed)
    test = test.iloc[np.arange(50 * seed, 50 * seed + 50) % len(test)]
    random = np.random.default_rng(seed)
    yield "alone", 100 * classifier.fit(train.text, train.label).score(test.text, test.label)
    for words in (30, 60, 130, 300, 1000):
        yield f"among {words} words", 100 * classifier.score(among_news(args, test.text, words, random), test.label)
    texts = among_news(args, test.text, 130, random, in_mid_sentence=True)
    yield "within a sentence, among 130 words", 100 * classifier.score(texts, test.label)


def among_sentences(texts, sentences, count, random):
    """Each text at a random place among so many of the sentences."""
    hidden = []
    for text in texts:
        others = list(random.choice(sentences, count, replace=False))
        others.insert(random.integers(count + 1), text)
        hidden.append(" ".join(others))
    return hidden


@benchmark(
    "data",
    model=MINILM,
    tasks=["clinc150", "banking77", "trec"],
    others_from=SURROUNDINGS,
    draws=2,
    first_seed=0,
    test_rows=60,
    shortest=None,
    **CLASSIFIER,
)
def requests(args):
    """The accuracy on up to ten classes of short requests, alone and among other tasks' texts."""
    classifier = classifier_for(args, args.model)
    found = []
    with remembering():
        for task, seed in product(args.tasks, range(args.first_seed, args.first_seed + args.draws)):
            random = np.random.default_rng(seed)
            pool, _ = balanced_pool(args, task)
            classes = random.permutation(sorted(set(pool.label)))[:10]
            if args.shortest:
                classes = pool.text.str.len().groupby(pool.label).mean().nsmallest(args.shortest).index
            train = draw_shots(pool[pool.label.isin(classes)], 8, seed)
            test = load_rows(args, task, "test")
            test = test[test.label.isin(classes)].head(args.test_rows)
            alone = classifier.fit(train.text, train.label).score(test.text, test.label)
            for other in args.others_from:
                sentences = load_rows(args, other, "test").text[30 * seed : 30 * seed + 30]
                among = [among_sentences(test.text, sentences, count, random) for count in (1, 10)]
                found.append((task, other, alone, *(classifier.score(texts, test.label) for texts in among)))
    table = pd.DataFrame(found, columns=["requests", "others", "alone", "beside one", "among ten"])
    table = 100 * table.groupby(["requests", "others"]).mean()
    print(table.round(1).to_string(), table.groupby("requests").mean().round(1).to_string(), sep="\n\n")


@over_draws
def long_examples(args, classifier, seed):
    """Seven random classes of CLINC150, whose examples stand among news as the test requests do."""
    pool, _ = balanced_pool(args, "clinc150")
    classes = np.random.default_rng(seed).choice(sorted(set(pool.label)), 7, replace=False)
    train = draw_shots(pool[pool.label.isin(classes)], 8, seed)
    test = load_rows(args, "clinc150", "test")
    test = test[test.label.isin(classes)].groupby("label").head(15)
    yield "alone", 100 * classifier.fit(train.text, train.label).score(test.text, test.label)
    random = np.random.default_rng(seed)
    classifier.fit(among_news(args, train.text, 200, random), train.label)
    yield "among 200 words", 100 * classifier.score(among_news(args, test.text, 200, random), test.label)
