"""What the folders and state dicts of earlier releases must keep.

Never regenerate a fixture, or the `.expected.json` beside it: they stand for what users have saved, and for what
the release under `recorded_by` made of it. All of their texts are model-written.
"""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
from openprompt.data_utils import InputExample
from openprompt_lleinc import CodebookClassifier, LLEINCVerbalizer, PromptClassifier, predict_logits

import tiny
from workspace import FIXTURES, read_json

EXPLAINED = [
    "format-3/question",  # Two models, a question, and an early stage.
    "format-3/exponential",  # The exponential kernel, classes of 12, 6 and 6, guessed rows, and a precision.
    "format-3/tags",  # The tags' names are their label words.
    "format-4/codebook",  # A preset with the lexical view, descriptions, a class mix, an added row and unlabelled ones.
    "format-4/entailment",  # Six classes, so there is a shortlist. Four have no example, and one is a catch-all.
    "format-4/long-examples",  # The passage view.
    "format-4/tags",  # Tags as lists, and an example without any.
    "format-5/scale",  # Levels with values of their own.
    "format-5/chat",  # A chat model with lettered options.
]
UNCHANGED = [
    *EXPLAINED,
    "format-3/proto",  # With label words. Its encoder has 16 dimensions in place of 128, to keep the file small.
    "format-4/proto",  # Likewise, with 8 dimensions.
]
REFITTED_WITH_EXAMPLES = [
    "format-1",
    "format-2",
    "format-3/lopsided",  # Classes of 8 and 2, and no label words.
    "format-3/uneven",  # Classes of 8, 2 and 0.
    "format-3/declared",  # Classes of 4, 4 and 0, and three short windows.
    "format-3/declared-guessed",  # Classes of 4, 4 and 0. A guessed row fills the last, so the head looks plain.
]
REFITTED = [*REFITTED_WITH_EXAMPLES, "format-3/names"]

OBVIOUS = {
    "billing": "I was billed twice, so please refund the payment.",
    "delivery": "The courier has not delivered my parcel.",
    "software": "The app crashes with a software error.",
}
STRANGER = "Photosynthesis turns sunlight into sugar in green leaves."
TEXTS = [*OBVIOUS.values(), "Where is my parcel?", "Do I have to pay for shipping?", "Hello.", STRANGER]
SMALL_TALK = (
    "We spent the weekend with my sister in the hills. The weather was mild, and the children played by the river. "
    "In the evening we cooked soup and sang old songs. My uncle told stories about his years as a teacher. "
)  # About 45 tokens.
TOLERANCE = 1e-3


def long_text(sentence, paragraphs_before=7):
    """By default it takes three windows of 256 tokens, and the sentence is in the second."""
    return SMALL_TALK * paragraphs_before + sentence + " " + SMALL_TALK * 7


def assert_matches(found, expected, place="the record"):
    """Nested lists and dicts are equal, but for the rounding of their floats."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_matches(found[key], value, f"{place}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, value in enumerate(expected):
            assert_matches(found[index], value, f"{place}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE), place
    else:
        assert found == expected, place


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Gives a folder's classifier as it opens, or after it was saved again. Each is loaded once."""
    classifiers = {}

    def open_folder(name, is_saved_again):
        if (name, is_saved_again) not in classifiers:
            folder = FIXTURES / name
            if is_saved_again:
                folder = tmp_path_factory.mktemp("saved")
                open_folder(name, False).save(folder)
            classifiers[name, is_saved_again] = PromptClassifier.load(folder)
        return classifiers[name, is_saved_again]

    return open_folder


@pytest.fixture(params=["opened", "saved-again"])
def classifier(request, opened, name):
    return opened(name, request.param == "saved-again")


@pytest.fixture
def expected(name):
    return read_json(FIXTURES / f"{name}.expected.json")


# Every folder


@pytest.mark.parametrize("name", UNCHANGED + REFITTED)
def test_the_classes_and_settings_are_kept(classifier, expected):
    assert classifier.classes_.tolist() == expected["classes"]
    assert {setting: getattr(classifier, setting) for setting in expected["settings"]} == expected["settings"]


@pytest.mark.parametrize("name", UNCHANGED + REFITTED)
def test_the_unlabelled_texts_are_kept(classifier, expected):
    if expected["unlabelled"]:
        assert sorted(classifier.suggest(count=99)) == sorted(expected["unlabelled"])
    else:
        with pytest.raises(ValueError, match="no unlabelled text"):
            classifier.suggest()


# Folders whose numbers are unchanged


@pytest.mark.parametrize("name", UNCHANGED)
def test_an_unchanged_folder_keeps_its_examples_and_estimate(classifier, expected):
    audit = classifier.audit()
    assert len(audit) == len(expected["examples"])
    assert dict(zip(audit["text"], audit["label"])) == expected["examples"]
    assert classifier.estimate_.overall.accuracy == pytest.approx(expected["accuracy"], abs=TOLERANCE)


@pytest.mark.parametrize("name", UNCHANGED)
def test_an_unchanged_folder_keeps_its_answers(classifier, expected):
    answers = dict(zip(TEXTS, map(asdict, classifier.classify(TEXTS))))
    assert_matches(answers, expected["answers"])
    assert np.array(classifier.predict(TEXTS), dtype=object).tolist() == expected["predict"]


@pytest.mark.parametrize("name", EXPLAINED)
def test_an_unchanged_folder_keeps_its_explanations(classifier, expected):
    """Release 0.4.0 listed the three largest shares even if they were negative, so all are asked for here."""
    explanations = dict(zip(TEXTS, map(asdict, classifier.explain(TEXTS, top=None))))
    for explanation in explanations.values():
        explanation["other_examples"] += sum(example["share"] for example in explanation["examples"][3:])
        del explanation["examples"][3:]
    assert_matches(explanations, expected["explanations"])


@pytest.mark.parametrize("name", UNCHANGED)
def test_an_unchanged_folder_keeps_its_answer_to_a_long_text(classifier, expected):
    (answer,) = classifier.classify([long_text(OBVIOUS["delivery"])])
    assert_matches(asdict(answer), expected["long_answer"])


@pytest.mark.parametrize("name", EXPLAINED)
def test_an_unchanged_folder_keeps_its_explanation_of_a_long_text(classifier, expected):
    (explanation,) = classifier.explain([long_text(OBVIOUS["delivery"])])
    assert_matches(asdict(explanation), expected["long_explanation"])


@pytest.mark.parametrize("name", ["format-5/answers"])
def test_a_folder_keeps_its_trust_in_a_large_models_answers(classifier, expected):
    answers = classifier.classify(pd.DataFrame({"text": TEXTS, "answer": expected["llm_answers"]}))
    assert_matches(dict(zip(TEXTS, map(asdict, answers))), expected["answers"])


@pytest.mark.parametrize("name", ["format-5/int8"])
def test_a_folder_in_int8_gives_nearly_its_answers_on_any_processor(classifier, expected):
    for text, answer in zip(TEXTS, classifier.classify(TEXTS)):
        assert answer.probabilities == pytest.approx(expected["answers"][text]["probabilities"], abs=0.05)


@pytest.mark.parametrize("name", ["format-5/study"])
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_folder_of_several_variables_keeps_each(name, expected, is_saved_again, tmp_path):
    """It has classes, a scale and tags, from a random sample that two coders have labelled."""
    study = CodebookClassifier.load(FIXTURES / name)
    if is_saved_again:
        study.save(tmp_path)
        study = CodebookClassifier.load(tmp_path)
    assert list(study) == list(expected["variables"])
    for variable, answers in study.classify(TEXTS).items():
        audit = study[variable].audit()
        found = {
            "classes": study[variable].classes_.tolist(),
            "examples": dict(zip(audit["text"], audit["label"])),
            "accuracy": study[variable].estimate_.overall.accuracy,
            "answers": dict(zip(TEXTS, map(asdict, answers))),
        }
        assert_matches(found, expected["variables"][variable])


# Folders that are refitted, and whose numbers may change


@pytest.mark.parametrize("name", REFITTED)
def test_a_refitted_folder_gives_the_obvious_answers(classifier, expected):
    texts = [OBVIOUS[label] for label in expected["classes"]]
    assert [answer.label for answer in classifier.classify(texts)] == expected["classes"]


@pytest.mark.parametrize("name", REFITTED)
def test_a_refitted_folder_keeps_its_examples(classifier, expected):
    """Some have too few examples for an audit, so each class's are read from an explanation."""
    explanations = classifier.explain([OBVIOUS[label] for label in expected["classes"]], top=None)
    examples = [example for explanation in explanations for example in explanation.examples if not example.guessed]
    assert sorted((example.text, example.label) for example in examples) == sorted(expected["examples"].items())


@pytest.mark.parametrize("name", REFITTED)
def test_a_refitted_folders_shares_sum_to_one(classifier):
    for explanation in classifier.explain(TEXTS):
        listed = sum(example.share for example in explanation.examples)
        assert listed + explanation.other_examples + explanation.label_words == pytest.approx(1)


@pytest.mark.parametrize("name", REFITTED_WITH_EXAMPLES)
def test_a_refitted_folder_notices_a_stranger(classifier):
    """This stranger leans to a class that has examples. Release 0.4.0 gives a novelty of 0 in one that has none."""
    texts = ["I was charged twice for my order.", "The midwife helped with the delivery of the twins."]
    ordinary, stranger = classifier.classify(texts)
    assert stranger.novelty > ordinary.novelty


@pytest.mark.parametrize(
    ("name", "paragraphs_before"),
    [("format-3/lopsided", 7), ("format-3/uneven", 7), ("format-3/declared-guessed", 7), ("format-3/declared", 2)],
)
def test_a_refitted_folder_finds_the_deciding_sentence_in_a_later_window(classifier, paragraphs_before):
    for label in ("billing", "delivery"):
        (explanation,) = classifier.explain([long_text(OBVIOUS[label], paragraphs_before)])
        assert explanation.prediction == label
        assert OBVIOUS[label] in explanation.passage


@pytest.mark.parametrize("name", ["format-3/names"])
def test_a_refitted_folder_without_examples_reads_a_later_window(classifier):
    billing, delivery = classifier.classify([long_text(OBVIOUS["billing"]), long_text(OBVIOUS["delivery"])])
    assert billing.probabilities["billing"] > delivery.probabilities["billing"] + TOLERANCE


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3/declared"])
def test_a_refitted_folder_reads_nothing_past_its_last_window(classifier):
    billing, delivery = classifier.classify([long_text(OBVIOUS["billing"]), long_text(OBVIOUS["delivery"])])
    assert billing.probabilities == pytest.approx(delivery.probabilities, abs=1e-5)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_folder_with_one_window_answers_by_the_start_of_a_long_text(classifier):
    (explanation,) = classifier.explain([f"{OBVIOUS['delivery']} " * 40 + f"{OBVIOUS['billing']} " * 80])
    assert explanation.prediction == "delivery"
    assert explanation.passage is None


# A verbalizer's state dict, which is refitted


@pytest.mark.parametrize("release", ["0.4.0", "0.5.0"])
def test_a_released_state_dict_keeps_its_rows_and_gives_the_obvious_answers(release):
    """It holds four examples of each class, some unlabelled rows, and the label words' scores of both."""
    state = safetensors.torch.load_file(FIXTURES / f"verbalizer-{release}.safetensors")
    kit = tiny.Kit.load("roberta", "distilbert/distilroberta-base", '{"placeholder":"text_a"} This is about {"mask"}.')
    verbalizer = LLEINCVerbalizer(kit.tokenizer, ["billing", "delivery"], label_words=["payment", "delivery"])
    verbalizer.load_state_dict(state, strict=True)

    rows = [InputExample(text_a=OBVIOUS[label]) for label in ("billing", "delivery")]
    logits = predict_logits(kit.model(verbalizer), kit.loader(rows))
    assert logits.argmax(dim=1).tolist() == [0, 1]

    saved_again = verbalizer.state_dict()
    for key in state.keys() - {"recipe"}:
        assert saved_again[key].equal(state[key]), key
