"""Instruction-tuned models, questions and options, against plain transformers."""

import warnings

import numpy as np
import pytest
import torch
import transformers
from openprompt.plms import load_plm
from openprompt_lleinc import LLEINCVerbalizer, PromptClassifier, predict_logits
from openprompt_lleinc.backbone.encoder import Encoder
from openprompt_lleinc.backbone.models import Checkpoint, shared_model
from openprompt_lleinc.featurizers import presets
from openprompt_lleinc.featurizers.instruction import is_instruction_tuned
from openprompt_lleinc.featurizers.prompt_fields import MOST_OPTIONS, PromptFields
from torch.testing import assert_close

import tiny
from internals import prompt_fields, runtime_of, stored_features, union_of
from samples import LABELS, NEW, TEXTS, TRUTH, same
from workspace import run

ASK = ["{text} {question} {options}"]
WORDS = {"food": "good bread", "sky": "good", "sport": "good bread goal", "weather": "cloud"}


@pytest.fixture
def asked(monkeypatch):
    """Every prompt that goes through a model from now on, as text."""
    seen, upstream = [], Encoder.batch

    def spy(encoder, prompts):
        seen.extend(encoder.template.tokenizer.decode(prompt["input_ids"]) for prompt in prompts)
        return upstream(encoder, prompts)

    monkeypatch.setattr(Encoder, "batch", spy)
    return seen


def plain_model(kind, folder):
    """A function from a message and the start of an answer to the next token's logits and last state."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    model = auto.from_pretrained(folder).eval()

    @torch.no_grad()
    def step(message, start=()):
        if kind == "t5":
            inputs = {**tokenizer(message, return_tensors="pt"), "decoder_input_ids": torch.tensor([[0, *start]])}
        else:
            chat = f"<s>1 January 2025 user {message}</s>my"
            inputs = {"input_ids": torch.tensor([[*tokenizer.encode(chat, add_special_tokens=False), *start]])}
        output = model(**inputs, output_hidden_states=True)
        return output.logits[0, -1], (output.decoder_hidden_states if kind == "t5" else output.hidden_states)[-1][0, -1]

    return tokenizer, step


@pytest.mark.parametrize("kind", ["t5", "chat"])
def test_the_state_and_the_scores_of_names_that_share_their_start(model_folder, kind):
    texts, labels = [TEXTS[0], TEXTS[6], TEXTS[11], "cloud"], list(WORDS)
    classifier = PromptClassifier(model_folder(kind), ASK, WORDS, question="was it good ?").fit(texts, labels)
    states, scores = (stored_features(classifier)[block] for block in (0, -1))
    tokenizer, step = plain_model(kind, model_folder(kind))
    options = [word.capitalize() if kind == "chat" else word for word in WORDS.values()]
    answers = [[*tokenizer.encode(option, add_special_tokens=False), tokenizer.eos_token_id] for option in options]
    for row, text in enumerate(texts):
        message = f"{text} was it good ? Options: {', '.join(options)}"
        assert_close(states[row], step(message)[1], atol=1e-4, rtol=0)
        for column, answer in enumerate(answers):
            total = 0.0
            for count, token in enumerate(answer):
                allowed = sorted({other[count] for other in answers if other[:count] == answer[:count]})
                total += step(message, answer[:count])[0][allowed].log_softmax(dim=0)[allowed.index(token)]
            assert scores[row, column].item() == pytest.approx(float(total), abs=1e-4)


@pytest.mark.parametrize("kind", ["t5", "chat"])
def test_all_three_doors_read_the_same_answer(toy, model_folder, kind):
    folder, text = model_folder(kind), "{text} was it good ? {mask}"
    classifier = PromptClassifier(folder, [text.removesuffix(" {mask}")], False).fit(TEXTS, LABELS)
    assert classifier.score(NEW, TRUTH) == 1
    kit = tiny.Kit.load("instruct", folder, '{"placeholder": "text_a"} was it good ? {"mask"}')
    model = kit.model(verbalizer := LLEINCVerbalizer(kit.tokenizer, classes=tiny.CLASSES))
    verbalizer.fit(model, loader := kit.loader(tiny.examples(5), max_seq_length=96))
    assert_close(predict_logits(model, loader), tiny.upstream_logits(model, loader), atol=1e-3, rtol=0)
    from_script = verbalizer.head.examples.features.views[0].float()
    assert_close(from_script, stored_features(classifier)[0], atol=1e-4, rtol=0)
    flags = "--plm.model_path", folder, "--plm.model_name", "instruct"
    assert run(*flags, "--manual_template.text", "{text} {options} {mask}")["mean"]["accuracy"] >= 0.9


def test_a_model_that_takes_no_instructions_is_refused(model_folder):
    with pytest.raises(ValueError, match="takes no instructions"):
        load_plm("instruct", str(model_folder("llama")))
    with pytest.raises(ValueError, match=r"has no mask. Try '\{text\} \{question\} \{options\} \{mask\}'"):
        PromptClassifier(model_folder("roberta"), ASK).fit(TEXTS, LABELS)


@pytest.mark.parametrize(("kind", "templates"), [("chat", None), ("roberta", None), ("llama", None)])
def test_a_question_and_descriptions_are_text_and_never_syntax(model_folder, asked, kind, templates, tmp_path):
    question = '{"mask"} {text} {options} \\x7b "it\'s" } {__import__("os").abort()} </s> <mask>'
    classifier = PromptClassifier(model_folder(kind), templates, question=question, max_length=400)
    classifier.fit(TEXTS, LABELS, classes={"food": "{question} <eos>"}).save(tmp_path)
    assert question.replace("<", "< ") in asked[0]
    assert ("A. Food ({question} < eos>)\nB. Sky\nC. Sport" in asked[0]) == (kind == "chat")
    loaded = PromptClassifier.load(tmp_path)
    same(loaded, classifier)
    assert loaded.question == question


def test_a_question_that_no_model_reads_gets_a_note(model_folder):
    with pytest.warns(UserWarning, match="question is not used, since no template"):
        PromptClassifier(model_folder("roberta"), ["{text} {mask}"], question="good ?").fit(TEXTS, LABELS)
    with pytest.warns(UserWarning, match="question is not used, since sentence encoders"):
        PromptClassifier(model_folder("sentence"), question="good ?").fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="question must be some text"):
        PromptClassifier(model_folder("roberta"), question=" ").fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="cannot be shortened"):
        PromptClassifier(model_folder("chat"), question="good ? " * 900).fit(TEXTS, LABELS)


def test_the_options_never_outgrow_the_prompt():
    names = [[f"class {number}"] for number in range(MOST_OPTIONS + 1)]
    assert len(PromptFields.of(None, names[:-1], False).entries) == MOST_OPTIONS
    assert PromptFields.of("Why?", names, False) == PromptFields("Why?")
    assert PromptFields.of(None, [["a", "x" * 900], [], ["b"]], False).options == "Options: a, b"
    assert not PromptFields.of(None, [["a" * 900], ["b"]], False).options


def test_add_and_remove_encode_again_only_when_the_list_changes(model_folder, asked, tmp_path):
    def make():
        return PromptClassifier([model_folder("t5"), model_folder("sentence")], ASK, cache=tmp_path / "cache")

    make().fit(TEXTS[:9], LABELS[:9]).save(tmp_path / "saved")
    classifier = PromptClassifier.load(tmp_path / "saved")
    asked.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        classifier.add(TEXTS[9:10], LABELS[9:10])
    assert len(asked) == 2
    with pytest.warns(UserWarning, match="every text is encoded again"):
        classifier.add(TEXTS[10:], LABELS[10:])
    same(classifier, make().fit(TEXTS, LABELS))
    same(classifier.remove(classes=["food"]), make().fit(TEXTS[5:], LABELS[5:]))


def test_with_too_many_classes_to_list_the_large_model_reads_only_what_it_helps_with(model_folder, asked, tmp_path):
    words = [*tiny.FILLERS, *tiny.WORDS.values(), *"bcdefghijkl"]
    rows = [(f"{end} " + f"{word} " * 5 + end, f"class {word}") for word in words for end in ("?", ",", ".", "it")]
    classifier = PromptClassifier([model_folder("t5"), model_folder("sentence")], ASK).fit(*zip(*rows))
    classifier.save(tmp_path)
    assert "Options" not in prompt_fields(classifier).options
    asked.clear()
    answers = classifier.classify(new := ["goal goal goal goal", "goal cloud", "it was good"])
    assert (answers[0].label, len(asked)) == ("class goal", 3)
    same(PromptClassifier.load(tmp_path), classifier, new)


def test_templates_for_a_masked_model_keep_the_models_that_they_were_written_for(model_folder, monkeypatch):
    tuned, masked = str(model_folder("chat")), str(model_folder("roberta"))
    monkeypatch.setitem(presets.PRESETS, "balanced", {"en": [tuned]})
    monkeypatch.setitem(presets.CLOZE_PRESETS, "balanced", {"en": [masked]})
    for templates, expected in [(None, tuned), (ASK, tuned), (["{text} it was {mask}"], masked)]:
        assert union_of(PromptClassifier(templates=templates).fit(TEXTS, LABELS)).names == expected
    with_mask = PromptClassifier(templates=[ASK[0] + " {mask}"]).fit(TEXTS, LABELS)
    same(with_mask, PromptClassifier(templates=ASK).fit(TEXTS, LABELS))


def test_flan_t5_is_told_from_t5_and_classifies_by_names_alone():
    assert not is_instruction_tuned(shared_model(Checkpoint("google-t5/t5-small")))
    classifier = PromptClassifier("google/flan-t5-small", question="What is the sentiment of this review?")
    classifier.fit([], [], classes=["positive", "negative"])
    texts = ["A warm, clever film, and I loved it.", "A dull, clumsy film, and I hated it."]
    assert classifier.predict(texts).tolist() == ["positive", "negative"]
    assert np.all(classifier.predict_proba(texts).max(axis=1) > 0.7)


def test_the_instruction_takes_no_room_from_the_text_and_unread_descriptions_get_a_note(model_folder):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert PromptClassifier(model_folder("chat"), max_length=12).fit(TEXTS, LABELS).score(NEW, TRUTH) == 1
    with pytest.warns(UserWarning, match="descriptions are not used"):
        PromptClassifier(model_folder("chat")).fit(classes={"food": "bread " * 400, "sport": "goal " * 400})


def test_a_sentence_encoder_has_no_say_in_yes_or_no(model_folder):
    def fit(*kinds):
        return PromptClassifier(list(map(model_folder, kinds)), question="good ?").fit(classes=["yes", "no"])

    same(fit("chat", "sentence"), fit("chat"))


def test_a_chat_model_gets_its_lettered_options_before_the_text(model_folder):
    classifier = PromptClassifier(model_folder("chat"), question="good ?").fit(TEXTS, LABELS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder("chat"))
    model = transformers.AutoModelForCausalLM.from_pretrained(model_folder("chat"))
    assert prompt_fields(classifier).lettered_options.startswith("A. Food\nB. Sky\nC. Sport\n")
    prompted = union_of(classifier).members[0].prompted(runtime_of(classifier))
    (row,), _ = prompted.tokenized([(TEXTS[0],)], 0, 256)
    tokens = row["input_ids"][row["attention_mask"] > 0]
    assert tokenizer.decode(tokens).index("good") < tokenizer.decode(tokens).index(TEXTS[0])
    plain = model(tokens[None], output_hidden_states=True).hidden_states[-1][0, -1]
    assert_close(stored_features(classifier)[0][0], plain, atol=1e-4, rtol=0)


def test_best_adds_a_chat_model_but_not_to_a_classifier_without_one(model_folder, monkeypatch):
    small, chat = str(model_folder("roberta")), str(model_folder("chat"))
    monkeypatch.setitem(presets.PRESETS, "best", {"en": [small]})
    monkeypatch.setattr(presets, "NLI_MODELS", {})
    monkeypatch.setattr(presets, "CHAT_MODELS", {})
    earlier = PromptClassifier(preset="best", language="en").fit(TEXTS[:10], LABELS[:10], classes=["sky"])
    monkeypatch.setattr(presets, "CHAT_MODELS", {("best", "en"): chat})
    later = PromptClassifier(preset="best", language="en").fit(TEXTS[:10], LABELS[:10], classes=["sky"])
    assert union_of(earlier.add(TEXTS[10:], LABELS[10:])).names == small
    assert union_of(later.add(TEXTS[10:], LABELS[10:])).names == f"{small} and {chat}"
