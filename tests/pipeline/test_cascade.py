"""Answering sure texts from fewer forward passes."""

import numpy as np
import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier

from internals import head_of
from samples import LABELS, NEW, POOL, TEXTS, same, table
from workspace import lleinc

TEMPLATES = ["{text} it was {mask}", "{mask} , {text}"]
MIXED = [NEW[0], "bread goal cloud", NEW[-1], "the goal the cloud", "my one"]


@pytest.fixture
def make(model_folder):
    def make(kinds=("roberta", "sentence"), templates=TEMPLATES, **options):
        return PromptClassifier([model_folder(kind) for kind in kinds], templates, **options)

    return make


def test_a_sure_text_gets_the_first_models_own_answer_and_a_doubtful_one_the_whole(make, request):
    first, whole = make(["sentence"], None).fit(TEXTS, LABELS), make(templates=TEMPLATES[:1], early=False)
    alone, together = first.predict_proba(MIXED), whole.fit(TEXTS, LABELS).predict_proba(MIXED)
    before, after = (head_of(own).held_out.softmax(dim=1).numpy() for own in (first, whole))
    moves = [2 * max(abs(one - other)) for one, other in zip(before, after)] + [0.4] * 4
    sure = np.diff(np.sort(alone)[:, -2:])[:, 0] >= 1.3 * np.sqrt(np.mean(np.square(moves)))
    assert 0 < sure.sum() < len(MIXED)
    seen = request.getfixturevalue("prompts_seen")
    probabilities = whole.set_params(early=True).predict_proba(MIXED)
    assert len(seen) == len(MIXED) + (~sure).sum()
    np.testing.assert_allclose(probabilities, np.where(sure[:, None], alone, together), atol=1e-4)
    explanations = whole.explain(MIXED, top=None)
    assert [each.early for each in explanations] == sure.tolist()
    assert [each.confidence for each in explanations] == pytest.approx(probabilities.max(axis=1))


def test_one_template_may_answer_for_two(make):
    classifier = make(["roberta"]).fit(TEXTS, LABELS)
    (why,) = classifier.explain(NEW[:1])
    alone = [make(["roberta"], [own]).fit(TEXTS, LABELS).predict_proba(NEW[:1]).max() for own in TEMPLATES]
    assert why.early
    assert min(abs(why.confidence - each) for each in alone) < 1e-5
    assert not classifier.set_params(threshold=(why.confidence + 1) / 2).explain(NEW[:1])[0].early


@pytest.mark.parametrize("method", ["lleinc", "proto"])
def test_the_batch_does_not_matter_and_add_refits_every_stage(make, method):
    classifier = make(method=method).fit(TEXTS[:10], LABELS[:10], unlabeled=POOL)
    classifier.predict(MIXED)
    classifier.add(TEXTS[10:], LABELS[10:])
    same(classifier, make(method=method).fit(TEXTS, LABELS, unlabeled=POOL), MIXED)
    one_by_one = np.vstack([classifier.predict_proba([text]) for text in MIXED])
    np.testing.assert_allclose(classifier.predict_proba(MIXED), one_by_one, atol=1e-4)


def test_without_held_out_examples_only_a_clear_lead_is_answered_early(make):
    first = make(["sentence"], None).fit(*table(3)).predict_proba(MIXED)
    early = [each.early for each in make(templates=TEMPLATES[:1]).fit(*table(3)).classify(MIXED)]
    assert early == (np.diff(np.sort(first)[:, -2:])[:, 0] >= 1.3 * 0.4).tolist()


def test_tags_are_answered_early_too(make):
    classifier = make().fit(TEXTS, [[label] for label in LABELS])
    predictions = classifier.classify(NEW)
    assert any(each.early for each in predictions)
    assert [each.label for each in predictions] == classifier.set_params(early=False).predict(NEW)


def test_the_command_shows_it_and_can_switch_it_off(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classifier = make().fit(TEXTS, LABELS)
    classifier.save("saved")
    pd.DataFrame({"text": MIXED}).to_csv("in.csv", index=False)
    lleinc("predict", "saved", "in.csv", "--explain", "--out", "early.csv")
    assert pd.read_csv("early.csv")["early"].tolist() == [each.early for each in classifier.explain(MIXED)]
    lleinc("predict", "saved", "in.csv", "--no-early", "--out", "whole.csv")
    classifier.set_params(early=False).save("saved")
    expected = PromptClassifier.load("saved").predict_proba(MIXED).max(axis=1)
    np.testing.assert_allclose(pd.read_csv("whole.csv")["confidence"], expected, atol=1e-4)
    assert not np.allclose(pd.read_csv("early.csv")["confidence"], expected, atol=1e-4)
