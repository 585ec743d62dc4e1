"""Texts that are longer than one prompt."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.cli.labeller import Labeller
from openprompt_lleinc.cli.project import Project
from openprompt_lleinc.featurizers.sentence_transformer import SentenceTransformerFeaturizer
from openprompt_lleinc.featurizers.windows import excerpt, passages, windows

from samples import LABELS, LATER, NEW, TEXTS, TICKETS, TRUTH, same

WALK = (
    "The river rises in the northern hills and winds through oak woods. Herons nest along its banks in spring. "
    "A stone bridge from the twelfth century still crosses it near the mill. Walkers often rest there and eat plums. "
)


@given(st.text("ab .!\n。\t", min_size=1, max_size=300), st.integers(16, 40))
def test_windows_and_passages_lose_nothing_and_keep_their_size(text, size):
    for spans, most in (
        (list(windows(text, lambda part: len(part.strip()), size)), size),
        (passages(text, size), 1.5 * size),
    ):
        assert re.sub(r"\s", "", excerpt(text, spans)) == re.sub(r"\s", "", text)
        assert all(len(re.sub(r"\s", "", text[start:end])) <= most for start, end in spans)


def test_a_deciding_sentence_is_found_after_many_others():
    model, queries = "sentence-transformers/all-MiniLM-L6-v2", ["I was charged twice.", "My parcel never came."]
    texts = [f"{WALK * 10}{query} {WALK}" for query in queries]
    explanations = PromptClassifier(model).fit(TICKETS.text, TICKETS.label).explain([*texts, queries[0]])
    assert [each.prediction for each in explanations] == ["billing", "delivery", "billing"]
    assert all(query in each.passage and len(each.passage) < 100 for query, each in zip(queries, explanations))
    assert explanations[2].passage is None
    questions = Labeller(Project(model).fit(TICKETS.text, TICKETS.label), texts).next_round([], []).questions
    assert {own.text: own.guesses[0][0] for own in questions} == dict(zip(texts, ["billing", "delivery"]))
    with pytest.warns(UserWarning, match="2 texts were longer"):
        assert len(set(PromptClassifier(model, max_windows=1).fit(TICKETS.text, TICKETS.label).predict(texts))) == 1


@pytest.mark.parametrize("walks", [1, 2, 4])
def test_a_request_is_found_in_a_text_of_one_window_and_an_ordinary_text_stays_whole(walks, tmp_path):
    queries = {"billing": "I was charged twice.", "delivery": "My parcel never came.", "software": "The app crashes."}
    texts = [f"{WALK * walks}{query}" for query in queries.values()]
    PromptClassifier(preset="fast").fit(TICKETS.text, TICKETS.label).save(tmp_path)
    classifier = PromptClassifier.load(tmp_path)
    for (label, query), explanation in zip(queries.items(), classifier.explain(texts)):
        assert explanation.prediction == label and query in explanation.passage
    np.testing.assert_allclose(classifier.predict_proba(texts)[1], classifier.predict_proba(texts[1:2])[0], atol=1e-4)
    ordinary = " ".join(TICKETS.text[TICKETS.label == "billing"][:4])
    assert classifier.explain([ordinary])[0].passage is None


@pytest.mark.parametrize("options", [{"order": [1, 2, 3, 4]}, {"tags": True}])
@pytest.mark.parametrize("walks", [2, 10])
def test_a_request_is_found_when_a_class_has_neither_examples_nor_words(options, walks):
    labels = TICKETS.label.map({"billing": 1, "delivery": 2, "software": 3}).tolist()
    given = [[label] for label in labels] if "tags" in options else labels
    classifier = PromptClassifier(preset="fast", **options).fit(TICKETS.text, given, classes=[1, 2, 3, 4])
    (explanation,) = classifier.explain([f"{WALK * walks}My parcel never came."])
    assert explanation.prediction in (2, [2]) and "parcel" in explanation.passage


def test_long_examples_are_read_whole_and_saved(make, tmp_path):
    padded = [[f"{'it was good . ' * 12}{text}" for text in own] for own in (TEXTS, NEW)]
    classifier = make(max_length=48, max_windows=4).fit(padded[0], LABELS)
    classifier.save(tmp_path)
    same(loaded := PromptClassifier.load(tmp_path), classifier, padded[1])
    assert loaded.predict(padded[1]).tolist() == TRUTH
    assert NEW[0] in loaded.explain(padded[1][:1])[0].passage
    with pytest.warns(UserWarning, match="1 texts were longer .* out of 2"):
        loaded.predict([padded[1][0] * 5, padded[1][0]])


def test_short_texts_are_read_as_with_one_window(make):
    first, second = (make(max_windows=count).fit(TEXTS, LABELS).predict_proba(NEW) for count in (1, None))
    np.testing.assert_array_equal(first, second)
    with pytest.raises(ValueError, match="max_windows must be"):
        make(max_windows=0).fit(TEXTS, LABELS)


@pytest.fixture
def texts_read(monkeypatch):
    """Every text that goes through a sentence encoder from now on."""
    seen = []
    upstream = SentenceTransformerFeaturizer.forward

    def spy(featurizer, template, batch, views):
        seen.extend(batch)
        return upstream(featurizer, template, batch, views)

    monkeypatch.setattr(SentenceTransformerFeaturizer, "forward", spy)
    return seen


def buried(texts):
    """Each text among other sentences, of which no two texts have the same ones."""
    sentences = [f"{sentence}." for sentence in WALK.strip(". ").split(". ")]
    random = np.random.default_rng(0)
    return [" ".join([*random.choice(sentences, 6), text, *random.choice(sentences, 6)]) for text in texts]


def test_an_explained_text_has_each_passage_read_once(texts_read):
    classifier = PromptClassifier(preset="fast").fit(TICKETS.text, TICKETS.label)
    texts_read.clear()
    (why,) = classifier.explain([f"{WALK * 10}My parcel never came. {WALK}"])
    assert why.passage in texts_read
    assert len(texts_read) == len(set(texts_read))


def test_the_deciding_sentences_of_long_examples_are_found(tmp_path):
    PromptClassifier(preset="fast").fit(buried(TICKETS.text), TICKETS.label).save(tmp_path)
    assert PromptClassifier.load(tmp_path).score(buried(LATER.text), LATER.label) >= 0.8


def test_examples_that_grow_long_or_short_equal_a_fresh_fit(texts_read):
    short = TICKETS.groupby("label").head(1)
    longer = TICKETS.groupby("label").tail(2)
    long_texts = buried(longer.text)
    new = buried(LATER.text[:3])
    first = PromptClassifier(preset="fast").fit(short.text, short.label)
    whole = PromptClassifier(preset="fast").fit([*short.text, *long_texts], [*short.label, *longer.label])
    grown = PromptClassifier(preset="fast").fit(short.text, short.label).add(long_texts, longer.label)
    same(grown, whole, new)
    texts_read.clear()
    grown.remove(long_texts)
    assert set(texts_read).isdisjoint(short.text)
    same(grown, first, new)


def test_a_run_of_spaces_is_no_passage():
    text = f"My parcel {' ' * 200} never came."
    assert all(text[start:end].strip() for start, end in passages(text, 20))


def test_a_repeated_long_example_counts_once_in_the_choice_of_views():
    texts = [*TICKETS.text[:2], *buried(TICKETS.text[2:3]) * 2, TICKETS.text[3]]
    labels = ["billing", "delivery", "billing", "billing", "delivery"]
    grown = PromptClassifier(preset="fast").fit(texts[:4], labels[:4]).add(texts[4:], labels[4:])
    same(grown, PromptClassifier(preset="fast").fit(texts, labels), LATER.text)
