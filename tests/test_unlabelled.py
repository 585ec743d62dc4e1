"""Unlabelled text, in the core and through all three doors."""

import numpy as np
import pandas as pd
import pytest
import torch
from openprompt.data_utils import InputExample
from openprompt_lleinc import LLEINC, EnsembleVerbalizer, LLEINCVerbalizer, PromptClassifier, ProtoVerbalizer
from openprompt_lleinc.core import unlabelled
from openprompt_lleinc.core.examples import Features
from openprompt_lleinc.core.recipe import Recipe

import tiny
from test_classifier import HIDDEN, LABELS, NEW, POOL, TEMPLATES, TEXTS, TRUTH, same
from workspace import lleinc, run


def blobs(counts, seed, distance=3.5):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), 40, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return Features([noise + distance * torch.eye(40)[labels]]), labels


decide = Recipe().decide


def test_the_guesses_are_those_of_plain_loops():
    (examples, labels), (pool, _) = blobs([3, 3, 3], 0), blobs([50, 20, 10], 1)
    X, U, chosen = examples.views[0], pool.views[0], {}
    for share in (0.3, 0.5, 0.7):
        model = LLEINC().fit(np.vstack([X, U[list(chosen)]]), [*labels.tolist(), *chosen.values()])
        logits = model.predict_log_proba(U.numpy())
        chosen = {}
        for label in range(3):
            won = [row for row in range(len(U)) if logits[row].argmax() == label]
            won.sort(key=lambda row, logits=logits: sorted(logits[row])[-2] - max(logits[row]))
            chosen.update(dict.fromkeys(won[: int(share * len(won))], label))
    guesses = unlabelled.guess(decide(examples, labels), pool, Recipe())
    assert dict(zip(guesses.rows.tolist(), guesses.labels.tolist())) == chosen


@pytest.mark.parametrize(("counts", "gain"), [([100, 100, 100], 0.03), ([240, 30, 30], 0.0)])
def test_guesses_help_with_even_or_uneven_classes_and_keep_the_spread(counts, gain):
    (test, truth), gains = blobs([200] * 3, 99), []
    for seed in range(5):
        (examples, labels), (pool, _) = blobs([3, 3, 3], seed), blobs(counts, 10 + seed)
        plain = decide(examples, labels)
        better = unlabelled.learn_from(pool, plain, decide, Recipe())[0]
        before, after = ((each.scores(test).argmax(1) == truth).double().mean() for each in (plain, better))
        gains.append(after - before)
        spreads = [each.logits(each.scores(pool)).var(dim=1).mean() for each in (plain, better)]
        assert spreads[0] == pytest.approx(spreads[1])
    assert np.mean(gains) > gain


def test_examples_that_are_often_mistaken_guess_nothing():
    (examples, labels), (pool, _) = blobs([16, 16], 0, distance=0.7), blobs([80, 20], 1, distance=0.7)
    assert not len(unlabelled.guess(decide(examples, labels), pool, Recipe()).rows)


def test_a_large_pool_is_sampled_whatever_its_order(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_ROWS", 30)
    (examples, labels), (pool, _) = blobs([3, 3], 0), blobs([50, 50], 1)
    order = torch.randperm(100)
    first, second = (unlabelled.guess(decide(examples, labels), rows, Recipe()) for rows in (pool, pool[order]))
    assert 18 < len(first.rows) <= 21
    assert order[second.rows].equal(first.rows)


@pytest.mark.parametrize("method", ["lleinc", "proto"])
def test_the_classifier_guesses_but_no_guess_counts_in_the_estimate(model_folder, method):
    def make():
        return PromptClassifier(model_folder("roberta"), TEMPLATES, method=method)

    plain, classifier = make().fit(TEXTS, LABELS), make().fit(TEXTS, LABELS, unlabeled=POOL)
    assert classifier.predict(NEW).tolist() == TRUTH
    assert np.abs(classifier.predict_proba(NEW) - plain.predict_proba(NEW)).max() > 1e-4
    assert classifier.estimate_ == plain.estimate_
    assert classifier.audit().equals(plain.audit())
    np.testing.assert_allclose(classifier.predict_proba(NEW[:1]), classifier.predict_proba(NEW)[:1], atol=1e-4)
    same(
        make().fit(TEXTS[:10], LABELS[:10], unlabeled=POOL[::-1] + TEXTS[10:]).add(TEXTS[10:], LABELS[10:]), classifier
    )


def test_explanations_mark_the_guesses(model_folder):
    classifier = PromptClassifier(model_folder("roberta"), TEMPLATES).fit(TEXTS, LABELS, unlabeled=POOL)
    (why,) = classifier.explain(NEW[:1], top=None)
    assert sum(each.share for each in why.examples) + why.label_words == pytest.approx(1)
    assert {each.text for each in why.examples if not each.guessed} == set(TEXTS[:5])
    assert [HIDDEN[POOL.index(each.text)] for each in why.examples if each.guessed] == ["food"] * 14
    with pytest.warns(UserWarning, match="No unlabelled text joined"):
        classifier.fit(TEXTS, LABELS, unlabeled=POOL[:1])


def test_the_command_takes_a_file_of_them(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"Said": TEXTS, "label": LABELS}).to_csv("train.csv", index=False)
    pd.DataFrame({"id": 1, "said": [*POOL, ""]}).to_csv("pool.csv", index=False)
    flags = "--model", model_folder("roberta"), "--template", TEMPLATES[0], "--unlabeled", "pool.csv"
    assert "18 unlabelled texts joined" in lleinc("fit", "train.csv", "--out", "saved", *flags).stderr
    expected = PromptClassifier(model_folder("roberta"), TEMPLATES).fit(TEXTS, LABELS, unlabeled=POOL)
    same(PromptClassifier.load("saved"), expected)
    lleinc("predict", "saved", "train.csv", "--explain", "--out", "out.csv")
    answers = pd.read_csv("out.csv")
    assert answers["example_guessed"].equals(answers["example"].isin(POOL))
    for content, message in (("id,note,x\n1,a,b\n", "pool.csv must name its texts"), ("said\n", "has no text")):
        (tmp_path / "pool.csv").write_text(content)
        assert message in lleinc("fit", "train.csv", "--out", "saved", *flags, status=1).stderr


def test_a_verbalizer_says_when_it_cannot_use_them(kit, load):
    model, rows = kit.model(LLEINCVerbalizer(kit.tokenizer, tiny.CLASSES)), tiny.examples(2)
    with pytest.warns(UserWarning, match="No unlabelled text joined"):
        model.verbalizer.fit(model, kit.loader(rows), unlabeled=kit.loader(rows))
    with pytest.raises(ValueError, match="another template"):
        model.verbalizer.fit(
            model, kit.loader(rows), unlabeled=load(text='{"mask"} {"placeholder":"text_a"}').loader(rows)
        )


@pytest.mark.parametrize("kind", ["lleinc", "proto", "ensemble"])
def test_a_verbalizer_reads_no_label_of_theirs_and_saves_them(kit, kind):
    def make():
        own = (ProtoVerbalizer if kind == "proto" else LLEINCVerbalizer)(kit.tokenizer, classes=tiny.CLASSES)
        return kit.model(EnsembleVerbalizer([kit.manual(), own]) if kind == "ensemble" else own)

    def fitted(**options):
        model = make()
        model.verbalizer.fit(model, kit.loader(tiny.examples(2)), **options)
        return model

    rows = tiny.examples(3, start=20)
    pools = ([InputExample(text_a=text, label=label) for text in POOL] for label in (None, 2))
    unlabelled_model, mislabelled = (fitted(unlabeled=kit.loader(pool)) for pool in pools)
    restored = make()
    restored.load_state_dict(unlabelled_model.state_dict(), strict=True)
    logits, *others, plain = (
        tiny.stock_logits(model, kit.loader(rows)) for model in (unlabelled_model, mislabelled, restored, fitted())
    )
    assert all(logits.equal(other) for other in others)
    assert not torch.allclose(logits, plain, atol=1e-4)
    assert tiny.accuracy(logits, rows) == 1


@pytest.mark.parametrize(("flags", "counts"), [((), [8, 8, 8]), (("--dataset.majority", 0.8), [8])])
def test_a_run_takes_the_rest_of_the_training_split(toy, flags, counts):
    results = run("--method", "lleinc-unlabeled", *flags)
    assert results["mean"]["accuracy"] == 1
    state = torch.load("logs/run/seed-1/checkpoints/verbalizer.pt")
    assert len(state["example_labels"]) == 12
    assert len(state["unlabeled_states"]) == sum(counts) + 2 * bool(flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method manual --dataset.unlabeled 10", "cannot learn from dataset.unlabeled"),
        ("--method lleinc-tuned --dataset.unlabeled 10", "needs a frozen model"),
        ("--dataset.majority 0.8", "Set dataset.unlabeled too"),
        ("--dataset.unlabeled true", "a number of rows"),
        ("--dataset.unlabeled 10 --dataset.majority 80", "must be a share"),
    ],
)
def test_a_run_that_cannot_use_them_says_so(toy, flags, message):
    assert message in lleinc("run", "--config_yaml", "config.yaml", *flags.split(), status=1).stderr
