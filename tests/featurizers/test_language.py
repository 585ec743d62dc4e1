"""The examples' language, and the models that a preset then chooses. The texts are model-written."""

import warnings
from pathlib import Path

import pandas as pd
import pytest
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.featurizers import presets
from openprompt_lleinc.featurizers.language import detect_language

from internals import union_of
from samples import same
from workspace import lleinc, read_json

TICKETS = {
    "en": ["My parcel has still not arrived.", "I was billed twice this month.", "The app crashes.", "Refund, please"],
    "de": ["Mein Paket ist noch nicht angekommen.", "Die Rechnung ist zu hoch.", "Die App stürzt ab.", "Geld zurück"],
    "id": ["Paket saya belum sampai.", "Tagihan bulan ini terlalu mahal.", "Aplikasinya tidak bisa dibuka.", "Halo"],
    "th": ["พัสดุยังไม่มาถึง", "ถูกเรียกเก็บเงินสองครั้ง", "แอปใช้งานไม่ได้", "ขอเงินคืน"],
    "ja": ["荷物がまだ届きません", "二重に請求されました", "アプリが落ちます", "返金希望"],
    "zh": ["我的包裹还没有到", "这个月扣了两次钱", "应用总是闪退", "iPhone 很贵"],
}


@pytest.mark.parametrize("code", TICKETS)
def test_four_short_texts_tell_their_language(code):
    assert detect_language([[text] for text in TICKETS[code]]) == code


def test_a_mix_counts_as_several_but_one_stray_text_or_too_little_text_does_not():
    assert detect_language([[text] for text in TICKETS["en"] + TICKETS["de"]]) == "mul"
    assert detect_language([[text] for text in TICKETS["en"] + TICKETS["th"][:1]]) == "en"
    assert [detect_language([[text] for text in texts]) for texts in ("ab", ["12", "$ 3"], "好坏")] == [
        "en",
        "en",
        "zh",
    ]


def test_many_english_texts_do_not_give_german_examples_an_english_student():
    english = [[text] for text in TICKETS["en"]]
    german = [[text] for text in TICKETS["de"]]
    assert presets.student_for(None, english, english * 50) == presets.STUDENTS["en"]
    assert presets.student_for(None, [], english) == presets.STUDENTS["en"]
    assert presets.student_for(None, german, english * 50) == presets.STUDENTS["mul"]
    assert presets.student_for(None, english * 50, german) == presets.STUDENTS["mul"]


@pytest.fixture
def models(model_folder, monkeypatch):
    choices = {code: [str(model_folder(kind))] for code, kind in (("en", "roberta"), ("zh", "bert"), ("mul", "gpt2"))}
    monkeypatch.setitem(presets.PRESETS, "balanced", choices)
    monkeypatch.setitem(presets.CLOZE_PRESETS, "balanced", {})
    monkeypatch.setattr(presets, "NLI_MODELS", {})
    return {code: names[0] for code, names in choices.items()}


@pytest.mark.parametrize(
    ("code", "options", "chosen", "note"),
    [
        ("en", {}, "en", None),
        ("zh", {}, "zh", None),
        ("de", {}, "mul", "the language 'de', so multilingual models"),
        ("ja", {}, "mul", "the language 'ja', so multilingual models"),
        ("de", {"language": "en-GB"}, "en", None),
        ("en", {"language": "pt_BR"}, "mul", None),
        ("de", {"templates": ["{text} {mask}"]}, "en", "Set language to 'de'"),
    ],
)
def test_a_preset_chooses_models_that_know_the_language(models, code, options, chosen, note):
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        classifier = PromptClassifier(label_words=False, **options).fit(TICKETS[code], [0, 1, 0, 1])
    assert union_of(classifier).names == models[chosen]
    said = [str(each.message) for each in notes if "seem to be in" in str(each.message)]
    assert [note in message for message in said] == [True] * bool(note)


def test_the_command_takes_a_code_and_refuses_a_name(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(pd.DataFrame({"text": TICKETS["en"], "label": list("xyxy")}).to_csv(index=False))
    assert "a code such as 'de'" in lleinc("fit", "a.csv", "--out", "saved", "--language", "German", status=1).stderr
    lleinc("fit", "a.csv", "--out", "saved", "--language", "de")
    assert read_json("saved/classifier.json")["featurizers"][0]["model"]["name"] == models["mul"]


def test_the_first_examples_of_named_classes_choose_the_models(models, tmp_path):
    classifier = PromptClassifier().fit(classes=["billing", "delivery"])
    assert union_of(classifier).names == models["en"]
    classifier.save(tmp_path)
    for each in (classifier, PromptClassifier.load(tmp_path)):
        with pytest.warns(UserWarning, match="the language 'de'"):
            each.add(TICKETS["de"], ["Billing", "delivery"] * 2)
        assert (union_of(each).names, each.classes_.tolist()) == (models["mul"], ["billing", "delivery"])
    assert union_of(PromptClassifier.load(tmp_path).add([("a", "b")], ["billing"])).has_pairs


def test_a_given_language_is_saved_and_outlasts_other_examples(models, tmp_path):
    PromptClassifier(language="en").fit(TICKETS["en"], ["billing", "delivery"] * 2).save(tmp_path)
    loaded = PromptClassifier.load(tmp_path).add(TICKETS["de"], ["billing", "delivery"] * 2)
    assert (loaded.language, union_of(loaded).names) == ("en", models["en"])


@pytest.mark.parametrize("first", [TICKETS["en"], ["OK then"]])
def test_examples_in_another_language_give_a_fresh_fits_models(models, tmp_path, first):
    def fitted(texts):
        return PromptClassifier().fit(texts, ["billing"] * len(texts), classes=["billing", "delivery"])

    fitted([]).add(first, ["billing"] * len(first)).save(tmp_path)
    with pytest.warns(UserWarning, match="language has changed"):
        classifier = PromptClassifier.load(tmp_path).add(TICKETS["de"], ["billing"] * 4)
    assert union_of(classifier).names == models["mul"]
    same(classifier, fitted(first + TICKETS["de"]))
    same(classifier.remove(TICKETS["de"]), fitted(first))
