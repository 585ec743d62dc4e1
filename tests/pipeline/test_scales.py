import numpy as np
import pytest
import torch
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.targets import NOMINAL, Ordinal, one_hot
from sklearn.base import clone
from sklearn.metrics import cohen_kappa_score

from internals import prompt_fields
from samples import LABELS, NEW, POOL, TEXTS, TRUTH, same

ORDER = ["sky", "food", "sport"]
STARS = [{"sky": 1, "food": 2, "sport": 5}[label] for label in LABELS]


def test_neighbours_share_their_examples():
    """The levels lie along one direction among many that are noise."""
    levels = torch.arange(600) % 5
    vectors = torch.randn(600, 60) + 0.5 * levels[:, None] * torch.randn(60).sign() / 4

    def kappa(kind):
        head = fit_head(Examples.of(Features([vectors[:30]]), one_hot(levels[:30]), kind), HeadSettings())
        return cohen_kappa_score(levels[30:], head.logits(Features([vectors[30:]])).argmax(dim=1), weights="quadratic")

    assert kappa(Ordinal((0, 1, 2, 3, 4), (1, 2, 3, 4, 5))) > kappa(NOMINAL) + 0.02


def test_two_levels_are_two_classes(make):
    texts, labels = zip(*(row for row in zip(TEXTS, LABELS) if row[1] != "sky"))
    same(make(order=["sport", "food"]).fit(texts, labels), make().fit(texts, labels))


@pytest.mark.parametrize(
    ("order", "labels", "values"),
    [
        (ORDER, LABELS, {"sky": 1, "food": 2, "sport": 3}),
        (["1", "2", "5.0"], STARS, {1: 1, 2: 2, 5: 5}),
        ({"Sky": -1, "food": 0, "sport": 4}, LABELS, {"sky": -1, "food": 0, "sport": 4}),
    ],
)
def test_the_expected_value_and_the_order_are_kept(make, tmp_path, order, labels, values):
    classifier = clone(make(order=order)).fit(TEXTS, labels)
    classifier.save(tmp_path)
    for own in (classifier, PromptClassifier.load(tmp_path)):
        for prediction in own.classify(NEW):
            expected = sum(values[level] * share for level, share in prediction.probabilities.items())
            assert prediction.expected == pytest.approx(expected)
        assert list(own.estimate_.by_class) == list(values)
        same(own, classifier)


def test_adding_to_a_scale_equals_a_fresh_fit_and_is_explained_exactly(make):
    added = make(order=ORDER).fit(TEXTS, LABELS, POOL).add(NEW[:3], TRUTH[:3])
    same(added, make(order=ORDER).fit(TEXTS + NEW[:3], LABELS + TRUTH[:3], POOL))
    for why in added.explain(NEW, top=None):
        assert sum(own.share for own in why.examples) + why.other_examples + why.label_words == pytest.approx(1)


def test_a_level_needs_no_example(make):
    classifier = make(order=[1, 2, 3, 4, 5]).fit(TEXTS, STARS)
    assert classifier.classes_.tolist() == [1, 2, 3, 4, 5]
    assert set(classifier.predict(TEXTS)) == {1, 2, 5}


@pytest.mark.parametrize(
    "settings", [{"question": "How good is it?", "order": [1, 2, 3]}, {"question": "How good, from 1 to 3?"}]
)
def test_a_question_makes_numbers_readable(settings):
    classifier = PromptClassifier("google/flan-t5-small", **settings)
    assert prompt_fields(classifier.fit(classes=[1, 2, 3])).entries == ("1", "2", "3")


def test_numbers_that_nothing_explains_are_refused(make):
    with pytest.raises(ValueError, match="ask a question that says what they mean"):
        make(order=[1, 2, 3]).fit()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": ORDER[:2]}, "has no level 'sport'"),
        ({"order": "sky,food,sport"}, "must list the levels"),
        ({"order": [*ORDER, "SKY"]}, "each once"),
        ({"order": {"sky": 1, "food": "two", "sport": 3}}, "each level a number"),
    ],
)
def test_a_faulty_order_is_refused(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings).fit(TEXTS, LABELS)


def test_tags_have_no_order(make):
    with pytest.raises(ValueError, match="tags cannot have an order"):
        make(order=ORDER).fit(TEXTS, [[label] for label in LABELS])


def test_a_scale_is_judged_by_weighted_kappa_and_has_a_mean(make):
    classifier = make(order=ORDER).fit(TEXTS, LABELS)
    truth = [ORDER[row % 3] if row % 4 else "sky" for row in range(len(POOL))]
    kappa = cohen_kappa_score(truth, classifier.predict(POOL), weights="quadratic", labels=ORDER)
    assert classifier.evaluate(POOL, truth).kappa == pytest.approx(kappa)
    census = classifier.count(POOL, POOL, truth)
    assert census.index.tolist() == ORDER
    mean = np.mean([1 + ORDER.index(label) for label in truth])
    np.testing.assert_allclose(census[["mean", "mean_low", "mean_high"]], mean)
    for work in (classifier.evaluate, classifier.add, lambda texts, labels: classifier.count(POOL, texts, labels)):
        with pytest.raises(ValueError, match="has no level 'not coded'"):
            work(POOL[:2], ["sky", "not coded"])
