import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openprompt_lleinc.evaluation.agreement import against_predictions, coder_agreement, krippendorff_alpha
from sklearn.metrics import cohen_kappa_score, f1_score

from samples import LABELS, NEW, POOL, TEXTS, TRUTH

PLACES = {level: level for level in range(6)}
# Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": four observers, with missing values.
PUBLISHED = [
    [1, 1, 1],
    [2, 2, 3, 2],
    [3, 3, 3, 3],
    [3, 3, 3, 3],
    [2, 2, 2, 2],
    [1, 2, 3, 4],
    [4, 4, 4, 4],
    [1, 1, 2, 1],
    [2, 2, 2, 2],
    [5, 5, 5],
    [1, 1],
]


def votes(labels):
    return [(label,) for label in labels]


def compared(first, second, worth=1.0):
    return against_predictions(range(len(first)), votes(first), votes(second), worth)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=30))
def test_kappa_and_macro_f1_are_scikit_learns(pairs):
    first, second = zip((0, 1), *pairs)
    comparison = compared(first, second)
    weighted = cohen_kappa_score(first, second, weights="quadratic", labels=range(6))
    assert comparison.kappa().value == pytest.approx(cohen_kappa_score(first, second), abs=1e-9)
    assert comparison.kappa(PLACES).value == pytest.approx(weighted, abs=1e-9)
    assert comparison.macro_f1().value == pytest.approx(f1_score(first, second, average="macro"))


def test_the_interval_of_macro_f1_allows_for_classes_that_a_sample_misses():
    seen = [0, 1] * 100
    figure = compared(seen, seen).macro_f1(unseen=2)
    at_worst = f1_score([*seen, 2, 3], [*seen, 3, 2], average="macro")
    assert figure.value == figure.high == 1
    assert at_worst - 0.02 < figure.low <= at_worst


def test_alpha_is_that_of_krippendorffs_worked_example():
    units = list(map(votes, PUBLISHED))
    assert krippendorff_alpha(units).value == pytest.approx(0.743, abs=5e-4)
    assert krippendorff_alpha(units, PLACES).value == pytest.approx(0.815, abs=5e-4)
    assert krippendorff_alpha(units).rows == 40


def test_kappa_for_tags_pools_their_disagreements():
    first, second = np.random.default_rng(0).random((2, 40, 3)) < [0.1, 0.3, 0.6]
    second[:20] = first[:20]
    by_chance = sum(a * (1 - b) + b * (1 - a) for a, b in zip(first.mean(axis=0), second.mean(axis=0)))
    as_tags = [[tuple(np.flatnonzero(row).tolist()) for row in side] for side in (first, second)]
    found = against_predictions(range(40), *as_tags, 1.0).kappa()
    assert found.value == pytest.approx(1 - (first != second).sum(axis=1).mean() / by_chance)


def test_kappa_is_undefined_if_both_sides_always_give_one_class():
    assert np.isnan(compared("aaa", "aaa").kappa()[:3]).all()


@pytest.mark.parametrize(("shares", "rows"), [([0.93, 0.07], 40), ([0.2] * 5, 30)])
def test_the_interval_of_kappa_holds_the_truth(shares, rows):
    random = np.random.default_rng(0)
    held = []
    for _ in range(60):
        first, by_chance = random.choice(len(shares), (2, rows), p=shares)
        second = np.where(random.random(rows) < 0.7, first, by_chance)
        _, low, high, _ = compared(first.tolist(), second.tolist()).kappa()
        held.append(not (low > 0.7 or high < 0.7))
    assert np.mean(held) >= 0.9


def test_perfect_agreement_on_few_texts_is_not_taken_for_certain():
    value, low, high, _ = compared("ab" * 5, "ab" * 5).kappa()
    assert (value, high) == (1, 1) and 0.3 < low < 0.8


def test_copies_of_a_texts_rows_do_not_narrow_an_interval():
    first, second = votes("aabbabab" * 4), votes("aabbbbaa" * 4)
    once = against_predictions(range(32), first, second, 1.0).kappa()
    thrice = against_predictions([*range(32)] * 3, first * 3, second * 3, 1.0).kappa()
    assert thrice[:3] == pytest.approx(once[:3], abs=0.04)


def test_each_coder_is_held_out_in_turn():
    rows = [(text, coder, label) for text, unit in enumerate(PUBLISHED) for coder, label in enumerate(unit)]
    texts, coders, labels = zip(*rows, ("coded once", 0, 1))
    predictions = [2] * len(texts)
    found = coder_agreement(texts, coders, votes(labels), votes(predictions), None, 1.0)
    with_others = [
        np.mean([other == unit[held] for place, other in enumerate(unit) if place != held])
        for unit in PUBLISHED
        for held in range(len(unit))
    ]
    assert found.coder_accuracy.value == pytest.approx(np.mean(with_others))
    assert found.classifier_accuracy.value == pytest.approx(np.mean([row[2] == 2 for row in rows]))
    assert found.classifier_kappa.value == pytest.approx(0, abs=1e-9)
    pairs = [(*pair, 1 / (len(unit) - 1)) for unit in PUBLISHED for pair in itertools.permutations(unit, 2)]
    first, second, weights = zip(*pairs)
    assert found.coder_kappa.value == pytest.approx(cohen_kappa_score(first, second, sample_weight=weights))


def test_a_coder_who_repeats_a_text_does_not_agree_with_themselves(fitted):
    with pytest.warns(UserWarning, match="two different coders"):
        assert fitted.evaluate(NEW * 2, TRUTH * 2, ["Ana"] * len(NEW) + [" ana"] * len(NEW)).coders is None


def test_the_table_of_an_evaluation(make):
    classifier = make(threshold=0.6).fit(TEXTS, LABELS)
    truth = [LABELS[row % len(LABELS)] for row in range(len(POOL))]
    result = classifier.evaluate(POOL, truth)
    predicted = classifier.predict(POOL).tolist()
    table = result.table().set_index("measure")
    assert table.value["kappa"] == result.kappa == pytest.approx(cohen_kappa_score(truth, predicted))
    assert table.value["macro-F1"] == pytest.approx(
        f1_score(truth, predicted, labels=sorted(set(LABELS)), average="macro")
    )
    assert table.loc["recall", "class"].tolist() == list(result.by_class)
    known = table.dropna(subset=["value", "low"])
    assert ((known.low <= known.value) & (known.value <= known.high)).all()
