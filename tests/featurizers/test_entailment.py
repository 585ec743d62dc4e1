"""An entailment model beside a sentence encoder, against plain transformers and sentence-transformers."""

import numpy as np
import pytest
import torch
import transformers
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.featurizers import presets
from openprompt_lleinc.featurizers import shortlist as entailment
from openprompt_lleinc.featurizers.language import SEVERAL
from sentence_transformers import SentenceTransformer, models

from internals import stored_features, union_of
from samples import LABELS, NEW, TEXTS, TRUTH, same

CODEBOOK = {"food": "some bread", "sky": "a cloud", "sport": None}


@pytest.fixture(scope="module")
def folders(model_folder, tmp_path_factory):
    encoder = tmp_path_factory.mktemp("encoder")
    body = models.Transformer(str(model_folder("sentence")))
    SentenceTransformer(modules=[body, models.Pooling(16, "mean")]).save(str(encoder))
    return [str(encoder), str(model_folder("nli"))]


@pytest.fixture
def preset(folders, model_folder, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, "balanced", {"en": [str(model_folder("roberta")), folders[0]]})
    monkeypatch.setitem(presets.NLI_MODELS, "en", folders[1])


def log_odds(folder, text, hypothesis):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    with torch.no_grad():
        inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, hypothesis, return_tensors="pt")
        return float(model(**inputs).logits[0].double().softmax(dim=0)[2].logit())


def stored_scores(classifier):
    return stored_features(classifier)[-1].numpy()


def test_each_class_is_judged_by_its_name_and_description(folders):
    classifier = PromptClassifier(folders).fit(TEXTS, LABELS, classes=CODEBOOK)
    entries = ["food (some bread)", "sky (a cloud)", "sport"]
    expected = [log_odds(folders[1], TEXTS[0], f"This example is {entry}.") for entry in entries]
    np.testing.assert_allclose(stored_scores(classifier)[0], expected, atol=1e-5)


def test_only_the_classes_nearest_to_a_text_are_read(folders, monkeypatch):
    monkeypatch.setattr(entailment, "SHORTLIST", 2)
    names = ["bread", "cloud", "goal", "good"]
    classifier = PromptClassifier(folders).fit(TEXTS[:1], ["bread"], classes=names)
    text, *classes = SentenceTransformer(folders[0]).encode([TEXTS[0], *names], normalize_embeddings=True)
    read = {
        index: log_odds(folders[1], TEXTS[0], f"This example is {names[index]}.")
        for index in np.argsort(classes @ text)[-2:]
    }
    expected = [read.get(index, min(read.values())) for index in range(len(names))]
    np.testing.assert_allclose(stored_scores(classifier)[0], expected, atol=1e-5)


@pytest.mark.parametrize("count", [3, 25])
def test_a_codebook_that_no_prompt_could_list_is_still_read(folders, count):
    codebook = {f"class {letter}": f"{letter} bread " * 150 for letter in "abcdefghijklmnopqrstuvwxy"[:count]}
    classifier = PromptClassifier(folders).fit(TEXTS[:1], ["class a"], classes=codebook)
    assert stored_scores(classifier).shape == (1, count)
    assert len(set(stored_scores(classifier)[0])) > 1


@pytest.mark.usefixtures("preset")
def test_a_preset_joins_it_only_for_descriptions_and_removing_them_equals_a_fresh_fit(folders):
    plain = PromptClassifier(language="en").fit(TEXTS, LABELS)
    described = PromptClassifier(language="en").fit(TEXTS, LABELS, classes={"other": "good"})
    assert folders[1] in union_of(described).names
    assert folders[1] not in union_of(plain).names
    same(described.remove(classes=["other"]), plain)


@pytest.mark.usefixtures("preset")
def test_it_reads_the_names_until_every_class_has_an_example(folders, request):
    classifier = PromptClassifier(language="en").fit(TEXTS[:10], LABELS[:10], classes=["sky"])
    assert folders[1] in union_of(classifier).names
    whole = PromptClassifier(language="en").fit(TEXTS, LABELS, classes=["sky"])
    seen = request.getfixturevalue("prompts_seen")
    classifier.add(TEXTS[10:], LABELS[10:])
    assert len(seen) < len(TEXTS)  # Each of two templates reads only the five new texts.
    same(classifier, whole)


def test_a_catch_all_class_gets_the_odds_of_a_guess_among_the_models_three_labels(folders):
    classifier = PromptClassifier(folders).fit(TEXTS[:1], ["food"], classes=["Other", "sky"])
    food, sky = (log_odds(folders[1], TEXTS[0], f"This example is {name}.") for name in ("food", "sky"))
    np.testing.assert_allclose(stored_scores(classifier)[0], [np.log(1 / 2), food, sky], atol=1e-5)


@pytest.mark.usefixtures("preset")
def test_it_is_saved_added_to_and_explained_like_any_model(tmp_path):
    PromptClassifier(language="en").fit(TEXTS[:10], LABELS[:10], classes=CODEBOOK).save(tmp_path)
    whole = PromptClassifier(language="en").fit(TEXTS, LABELS, classes=CODEBOOK)
    loaded = PromptClassifier.load(tmp_path)
    same(loaded.add(TEXTS[10:], LABELS[10:]), whole)
    same(PromptClassifier(**loaded.get_params()).fit(TEXTS, LABELS, classes=CODEBOOK), whole)
    assert whole.set_params(early=False).predict(NEW).tolist() == TRUTH
    np.testing.assert_allclose(whole.predict_proba(NEW)[:1], whole.predict_proba(NEW[:1]), atol=1e-4)
    assert [why.prediction for why in whole.explain(NEW)] == TRUTH


@pytest.mark.usefixtures("preset")
def test_a_preset_whose_model_has_moved_keeps_its_lexical_view(model_folder, tmp_path):
    PromptClassifier(language="en").fit(TEXTS[:10], LABELS[:10], classes=["sky"]).save(tmp_path)
    moved = PromptClassifier.load(tmp_path, model=model_folder("roberta"))
    members = union_of(moved).members
    assert union_of(moved.add(TEXTS[10:], LABELS[10:])).members == members


@pytest.mark.usefixtures("preset")
def test_descriptions_bring_it_in_whatever_the_names_and_label_words_do_not(folders):
    codes = [sorted(CODEBOOK).index(label) for label in LABELS]
    coded = PromptClassifier(language="en").fit(TEXTS, codes, classes={0: "some bread", 1: "a cloud", 2: "a goal"})
    worded = PromptClassifier(language="en", label_words={"food": ["food", "bread"]}).fit(TEXTS, LABELS)
    assert folders[1] in union_of(coded).names
    assert folders[1] not in union_of(worded).names


@pytest.fixture
def pairs(folders, model_folder, monkeypatch):
    """Both languages get the same tiny models."""
    names = [str(model_folder("roberta")), folders[0]]
    monkeypatch.setitem(presets.PRESETS, "balanced", {"en": names, SEVERAL: names})
    monkeypatch.setattr(presets, "NLI_MODELS", {"en": folders[1], SEVERAL: folders[1]})
    return [(text, "good") for text in TEXTS]


def test_it_reads_a_pair_as_one_text_in_any_language_but_english(folders, pairs):
    german = PromptClassifier(language="de").fit(pairs, LABELS, classes=CODEBOOK)
    english = PromptClassifier(language="en").fit(pairs, LABELS, classes=CODEBOOK)
    expected = log_odds(folders[1], f"{TEXTS[0]} good", "This example is food (some bread).")
    assert stored_scores(german)[0, 0] == pytest.approx(expected, abs=1e-5)
    assert folders[1] not in union_of(english).names


def test_a_preset_whose_model_has_moved_reads_pairs_as_before(pairs, model_folder, tmp_path):
    PromptClassifier(language="de").fit(pairs[:10], LABELS[:10], classes=["sky"]).save(tmp_path)
    moved = PromptClassifier.load(tmp_path, model=model_folder("roberta"))
    checkpoints = union_of(moved).checkpoints
    assert union_of(moved.add(pairs[10:], LABELS[10:])).checkpoints == checkpoints
