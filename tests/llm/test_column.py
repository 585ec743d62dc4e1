"""A large model's answers in a column."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.head.calibration import Calibration
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import ANSWERS, Features
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS
from openprompt_lleinc.head.reliability import reliance_on
from openprompt_lleinc.head.targets import one_hot
from sklearn.model_selection import cross_val_score

from internals import fitted_state, runtime_of
from samples import LABELS, NEW, POOL, TEXTS, TRUTH
from workspace import lleinc

# Nothing in these texts tells their classes, so only the answers can.
VAGUE = [f"{['a', 'the', 'one', 'my'][n % 4]} {'it was ' * (n // 4)}" for n in range(48)]
CLASSES = np.random.default_rng(0).permutation(["food", "sky", "sport"] * 16).tolist()
TABLE = pd.DataFrame({"text": VAGUE, "gpt": [f"**{label.title()}**." for label in CLASSES], "label": CLASSES})
INPUT = TABLE[["text", "gpt"]]


def rows(texts, answers):
    return pd.DataFrame({"text": texts, "gpt": answers})


@pytest.fixture
def joined(make):
    return make(llm_column="gpt").fit(INPUT[:36], CLASSES[:36])


def test_the_weight_is_the_posterior_mean_of_the_log_likelihood_ratio():
    labels, said = [0, 0, 1, 1, 2, 2, 2], [0, 0, 1, 2, 2, 2, None]
    scores = torch.tensor([[0 if own is None else 2 * (own == k) - 1 for k in range(3)] for own in said]).double()
    examples = Examples(Features([scores]), one_hot(torch.tensor(labels), 3), torch.arange(7))
    grid = [n / 50 for n in range(50)]
    density = [r**HYPERPARAMETERS.answer_power * (1 - r) for r in grid]
    useless = HYPERPARAMETERS.answer_uselessness
    posterior = []
    for r, own in zip(grid, density):
        chances = [r * (a == y) + (1 - r) * (said.count(a) + 1) / 9 for a, y in zip(said[:-1], labels)]
        posterior.append(((1 - useless) * own / sum(density) + useless * (r == 0)) * math.prod(chances))
    expected = sum(p * math.log(1 + 3 * r / (1 - r)) / 2 for p, r in zip(posterior, grid)) / sum(posterior)
    reliance = reliance_on(examples, scores, HYPERPARAMETERS)
    assert reliance.weight.item() == pytest.approx(expected)
    assert reliance.reliability.item() == pytest.approx(np.average(grid, weights=posterior))


def test_reliable_answers_lower_the_weight_of_the_other_scores():
    labels = torch.arange(40) % 2

    def scale_beside(said):
        scores = 2 * one_hot(said, 2) - 1
        examples = Examples.of(Features([scores], scores), one_hot(labels, 2))
        return Calibration.prior(examples, [ANSWERS], HYPERPARAMETERS).logit_scale / HYPERPARAMETERS.logit_scale

    assert scale_beside(labels) == pytest.approx(1 - HYPERPARAMETERS.answer_overlap, abs=0.05)
    assert scale_beside(torch.arange(40) // 20) == pytest.approx(1, abs=0.04)


def test_good_answers_decide_and_are_shown(joined, tmp_path):
    assert joined.predict(INPUT[36:]).tolist() == CLASSES[36:]
    assert joined.estimate_.llm.accuracy == 1
    assert joined.evaluate(INPUT[36:].assign(gpt="sky"), CLASSES[36:]).llm_accuracy == CLASSES[36:].count("sky") / 12
    for explanation in joined.explain(INPUT[36:]):
        assert explanation.llm > 0.5
        shares = sum(own.share for own in explanation.examples) + explanation.other_examples
        assert shares + explanation.label_words == pytest.approx(1 - explanation.llm)
    joined.save(tmp_path)
    loaded = PromptClassifier.load(tmp_path)
    np.testing.assert_allclose(loaded.predict_proba(INPUT), joined.predict_proba(INPUT), atol=1e-6)
    assert loaded.estimate_ == joined.estimate_


def test_useless_answers_are_switched_off(make):
    shifted = dict(zip(["food", "sky", "sport"], ["sky", "sport", "food"]))
    classifier = make(llm_column="gpt").fit(rows(TEXTS, ["sky", "sport", "food"] * 5), LABELS)
    assert classifier.predict(rows(NEW, [shifted[label] for label in TRUTH])).tolist() == TRUTH


def test_a_row_without_an_answer_is_left_to_the_local_models(make, fitted):
    classifier = make(llm_column="gpt").fit(rows(TEXTS, LABELS), LABELS)
    with pytest.warns(UserWarning, match="names no class for 3 of 3"):
        probabilities = classifier.predict_proba(rows(NEW[:3], [None, "", "I cannot help with that."]))
    np.testing.assert_allclose(probabilities, fitted.predict_proba(NEW[:3]), atol=1e-6)


def test_each_row_has_its_own_answer_even_for_one_text(joined):
    assert joined.predict(rows(["a"] * 3, ["sky", "food", "sport"])).tolist() == ["sky", "food", "sport"]


def test_a_long_text_keeps_its_answer(joined):
    assert joined.predict(rows(["a the one. " * 200] * 2, ["sky", "food"])).tolist() == ["sky", "food"]


@pytest.mark.parametrize("share", [0.5, 0.7, 0.9])
def test_an_early_stage_sends_no_more_texts_to_the_large_model(model_folder, share):
    table = rows([*NEW, *POOL], "sky")
    models = [model_folder("roberta"), model_folder("sentence")]
    classifier = PromptClassifier(models, llm_column="gpt", llm_share=share).fit(rows(TEXTS, LABELS), LABELS)
    stages = fitted_state(classifier).local
    stages.fitted_early = [stages.in_order(runtime_of(classifier))[0]._replace(least_margin=0.0)]
    early, late = ([own.llm != 0 for own in classifier.set_params(early=on).explain(table)] for on in (True, False))
    assert not (np.array(early) & ~np.array(late)).any()


def test_add_and_remove_equal_a_fresh_fit(make, joined):
    two = [label != "sky" for label in CLASSES[:36]]
    grown = make(llm_column="gpt").fit(INPUT[:36][two], np.array(CLASSES[:36])[two])
    grown.add(INPUT[:40][[*np.logical_not(two), *[True] * 4]], ["sky"] * two.count(False) + CLASSES[36:40])
    grown.remove(VAGUE[36:40])
    np.testing.assert_allclose(grown.predict_proba(INPUT), joined.predict_proba(INPUT), atol=1e-5)


def test_the_classes_may_come_from_the_answers(make):
    with pytest.warns(UserWarning, match="classes are taken from"):
        classifier = make(llm_column="gpt").fit(INPUT)
    assert classifier.predict(INPUT).tolist() == [label.title() for label in CLASSES]


def test_numbers_need_no_examples(make):
    classifier = make(llm_column="gpt").fit(classes=[1, 2, 3])
    assert classifier.predict(rows(NEW[:3], [3.0, "2 stars", 1])).tolist() == [3, 2, 1]


def test_tags(make):
    tags = [sorted({own, other}) for own, other in zip(CLASSES, reversed(CLASSES))]
    classifier = make(llm_column="gpt").fit(rows(VAGUE[:36], list(map(", ".join, tags[:36]))), tags[:36])
    assert classifier.predict(rows(VAGUE[36:], tags[36:])) == tags[36:]


def test_pairs_and_scikit_learn(make):
    classifier = make(llm_column="gpt", templates=["{text} {mask} {text_b}"])
    assert cross_val_score(classifier, INPUT.assign(second="a"), CLASSES, cv=2).min() == 1


def test_texts_without_the_column_are_refused(joined):
    with pytest.raises(ValueError, match="the column 'gpt'"):
        joined.predict(NEW)


def test_a_coded_sample_takes_its_answers_from_the_unlabelled_texts(make, joined):
    classifier = make(llm_column="gpt").fit(INPUT[:36], classes=["food", "sky", "sport"]).add(VAGUE[:36], CLASSES[:36])
    np.testing.assert_allclose(classifier.predict_proba(INPUT), joined.predict_proba(INPUT), atol=1e-5)


def test_the_commands(fit):
    TABLE[:36].to_csv("train.csv", index=False)
    TABLE.rename(columns={"label": "checked_label"}).to_csv("in.csv", index=False)
    said = fit("train.csv", "--llm-column", "gpt").stdout
    assert "The large model's own answers score 100%" in said and "--llm-share" in said
    assert "own answers score" in fit("train.csv").stdout

    lleinc("predict", "saved", "in.csv", "--explain", "--out", "out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == CLASSES
    assert pd.read_csv("out.csv").answer_share[36:].min() > 0.5
    TABLE[36:].rename(columns={"gpt": "other"}).to_csv("test.csv", index=False)
    assert "the column 'gpt'" in lleinc("evaluate", "saved", "test.csv", status=1).stderr
    assert "own answers: 100.0%" in lleinc("evaluate", "saved", "test.csv", "--llm-column", "other").stdout

    lleinc("suggest", "saved", "in.csv", "--random", "--count", 20, "--out", "sample.csv")
    assert "gpt" not in Path("sample.csv").read_text()
    lleinc("count", "saved", "in.csv", "--sample", "sample.csv", "--out", "shares.csv")
    assert pd.read_csv("shares.csv").rows.tolist() == [16, 16, 16]
    rows(NEW, TRUTH).to_csv("more.csv", index=False)
    lleinc("add", "saved", "test.csv", "--llm-column", "other")
    assert PromptClassifier.load("saved").estimate_.llm.accuracy == 1
    assert len(lleinc("suggest", "saved", "more.csv", "--count", 3).stdout.splitlines()) == 4


@pytest.mark.parametrize("name", ["gpt", "label"])
def test_a_sample_without_the_answers_still_judges_them(fit, name):
    wrong = [{"food": "sky", "sky": "sport", "sport": "food"}[label] for label in CLASSES]
    table = pd.DataFrame({"text": VAGUE, name: wrong, "checked_label": CLASSES})
    table[:12].to_csv("first.csv", index=False)
    table.to_csv("in.csv", index=False)
    fit("--unlabeled=first.csv", "--llm-column", name)
    lleinc("suggest", "saved", "in.csv", "--random", "--count", 30, "--out", "sample.csv")
    assert "own answers: 0.0%" in lleinc("evaluate", "saved", "sample.csv").stdout
    assert "own answers score 0%" in lleinc("add", "saved", "sample.csv").stdout
    assert "cannot be the labels" in lleinc("add", "saved", "in.csv", "--label-column", name, status=1).stderr

    table.assign(better=CLASSES).to_csv("in.csv", index=False)
    assert "own answers score 100%" in fit("--unlabeled=in.csv", "--llm-column", "better").stdout


def test_peoples_labels_are_kept_apart_from_answers_that_are_called_label(fit):
    pd.DataFrame({"text": VAGUE, "label": CLASSES}).to_csv("in.csv", index=False)
    fit("--unlabeled=in.csv", "--llm-column", "label")
    lleinc("suggest", "saved", "in.csv", "--count", 5, "--out", "useful.csv")
    sheet = pd.read_csv("useful.csv")
    assert list(sheet.columns) == ["text", "drawn_from", "category"]
    sheet.rename(columns={"category": "label"}).assign(label="sky").to_csv("misfilled.csv", index=False)
    assert "--label-column" in lleinc("add", "saved", "misfilled.csv", status=1).stderr
    sheet.assign(category="sky").to_csv("useful.csv", index=False)
    lleinc("add", "saved", "useful.csv")
    assert fitted_state(PromptClassifier.load("saved")).head.labelled.sizes.tolist() == [0, 5, 0]


@pytest.mark.parametrize("flag", ["--llm-url=http://127.0.0.1:1/v1", "--llm-share=0.3"])
def test_a_flag_for_a_large_model_needs_one(fit, flag):
    assert "--llm" in fit("train.csv", flag, status=1).stderr


def test_examples_that_never_had_an_answer_do_not_judge_the_large_model(fit):
    TABLE[:24].to_csv("train.csv", index=False)
    TABLE[24:].to_csv("more.csv", index=False)
    fit()
    lleinc("add", "saved", "more.csv")
    assert "takes no column" in lleinc("predict", "saved", "more.csv", "--llm-column", "gpt", status=1).stderr
    result = fit("train.csv", "--llm-column", "gpt")
    assert "own answers score 100%" in result.stdout and "24 examples came without" in result.stderr
    assert "'gtp' is not known" in lleinc("evaluate", "saved", "train.csv", "--llm-column", "gtp", status=1).stderr


def test_a_further_coders_row_needs_no_answer(make):
    both = pd.concat([INPUT, INPUT.assign(gpt=None)])
    assert make(llm_column="gpt").fit(both, CLASSES * 2).estimate_.llm.accuracy == 1


def test_a_precision_sets_the_same_thresholds_with_and_without_an_answer(joined):
    cascade = joined.set_params(precision=0.7, class_mix="even", llm_share=0.7)._cascade()
    least = cascade.decision.least_probabilities
    for prediction in joined.classify(INPUT):
        assert prediction.unsure == (prediction.confidence < least[joined.classes_.tolist().index(prediction.label)])
