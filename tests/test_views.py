"""Several views, templates and models, through all three doors."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from openprompt_lleinc import EnsembleVerbalizer, LLEINCVerbalizer, PromptClassifier, View, predict_logits
from openprompt_lleinc.classifier import setups
from openprompt_lleinc.core.fusion import WordScale
from openprompt_lleinc.core.scaling import ViewScaler

import tiny
import workspace
from test_classifier import LABELS, NEW, TEMPLATES, TEXTS, TRUTH, same
from workspace import lleinc, read_json, run


def test_joined_views_have_the_weighted_mean_of_their_cosines():
    views, labels = [torch.randn(6, width, dtype=torch.float64) for width in (3, 9)], torch.arange(6) % 2
    alone = [ViewScaler([view], labels)([view]) for view in views]
    joined = ViewScaler(views, labels, [1, 3])(views)
    torch.testing.assert_close(joined @ joined.T, (alone[0] @ alone[0].T + 3 * alone[1] @ alone[1].T) / 4)


def test_label_words_count_by_their_fit_whatever_their_scale():
    labels = torch.arange(30) % 3
    good = torch.eye(3, dtype=torch.float64)[labels] + 0.3 * torch.randn(30, 3)
    both = torch.cat([good / 100 + torch.arange(3), -50 * good.roll(3, dims=0)], dim=1)
    alone, mixed = WordScale(good, labels), WordScale(both, labels)
    torch.testing.assert_close(mixed(both), alone(good), atol=1e-4, rtol=0)
    assert mixed.weight == pytest.approx(alone.weight, abs=1e-5)
    assert WordScale(-good, labels).weight == 0


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5", "opt"])
def test_a_verbalizer_with_views_agrees_with_the_classifier(load, model_folder, kind):
    kit = load(kind)
    model = kit.model(LLEINCVerbalizer(kit.tokenizer, tiny.CLASSES, label_words=tiny.WORDS, views="all"))
    model.verbalizer.fit(model, kit.loader(tiny.examples(5)))
    loader = kit.loader(tiny.examples(3, start=20))
    logits = tiny.stock_logits(model, loader)
    torch.testing.assert_close(logits, predict_logits(model, loader), atol=1e-3, rtol=0)
    classifier = PromptClassifier(model_folder(kind), TEMPLATES, tiny.WORDS).fit(TEXTS, LABELS)
    np.testing.assert_allclose(logits.exp()[:, np.argsort(tiny.CLASSES)], classifier.predict_proba(NEW), atol=1e-3)


def test_a_token_mean_is_that_of_stock_transformers_and_passes_gradients(kit):
    def make():
        member = LLEINCVerbalizer(kit.tokenizer, tiny.CLASSES, views=[{"layers": [1], "pooling": "mean"}, View()])
        return kit.model(EnsembleVerbalizer([kit.manual(), member]), freeze=False), member

    (model, member), loader = make(), kit.loader(tiny.examples(4))
    model.verbalizer.fit(model, loader)
    row = loader.tensor_dataset[0]
    tokens = row["input_ids"][row["attention_mask"] > 0][None]
    expected = kit.plm.eval()(tokens, output_hidden_states=True).hidden_states[1][0].mean(dim=0)
    torch.testing.assert_close(member.state_dict()["example_states"][0, :32], expected)
    again, restored = make()
    again.load_state_dict(model.state_dict())
    restored.example_logits()  # before it has seen how wide the views are
    assert predict_logits(again, loader).equal(predict_logits(model, loader))
    batch = next(iter(kit.loader(tiny.examples(1, start=20))))
    torch.nn.functional.cross_entropy(model.train()(batch), batch["label"]).backward()
    assert len(member.state_dict()["example_labels"]) == 15
    assert kit.plm.get_input_embeddings().weight.grad.abs().sum() > 0


@pytest.mark.parametrize(("views", "message"), [("upper", "'all' or a list"), ([{"layer": [1]}], "mean 'layers'")])
def test_bad_views_are_refused(views, message):
    with pytest.raises(ValueError, match=message):
        LLEINCVerbalizer(num_classes=2, views=views)


def test_a_run_joins_the_tasks_templates(toy, model_folder):
    templates = ["{text} it was {mask}", "{mask} , {mask} {text}"]
    run(
        "--method", "lleinc-full", "--dataset.templates", *templates, "--sampling_from_train.num_examples_per_label", 12
    )
    state = torch.load("logs/run/seed-1/checkpoints/verbalizer.pt")
    rows = tiny.examples(12)
    classifier = PromptClassifier(model_folder("roberta"), templates, tiny.WORDS)
    classifier.fit([row.text_a for row in rows], [tiny.CLASSES[row.label] for row in rows])
    states = torch.cat(classifier._saved.corpus.states, dim=1)
    order = torch.cdist(state["example_states"], states).argmin(dim=1)
    torch.testing.assert_close(state["example_states"], states[order], atol=1e-4, rtol=0)
    words = classifier._fitted.decision.examples.words[order][:, np.argsort(tiny.CLASSES).argsort()]
    torch.testing.assert_close(state["example_scores"].double(), words.log_softmax(dim=1), atol=1e-4, rtol=0)
    for flags, message in [
        (("--method", "lleinc-full", "--manual_template.text", "{text} {mask}"), "may not set a text"),
        (("--method", "soft", "--dataset.join_templates"), "reads one template"),
    ]:
        assert message in lleinc("run", "--config_yaml", "config.yaml", *flags, status=1).stderr


def test_a_sweep_declares_each_tasks_own_templates(toy, model_folder):
    datasets = {"toy": {"templates": ["{text} {mask}", "{mask} {text}"], "label_words": tiny.WORDS}}
    sweep = {"tasks": ["toy"], "methods": ["lleinc-full"], "seeds": [1], "datasets": datasets}
    workspace.write_config(model_folder("roberta"), dataset={"path": "toy"}, sweep=sweep)
    lleinc("sweep", "--config_yaml", "config.yaml", "--out", "out")
    assert read_json("out/results.json")["encoded"] == 2 * (12 + 12)


def test_a_sentence_encoder_is_read_by_its_token_mean(model_folder):
    folder = model_folder("sentence")
    classifier = PromptClassifier(folder, label_words=tiny.WORDS).fit(TEXTS, LABELS)
    assert classifier.predict(NEW).tolist() == TRUTH
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )
    text, word = (model(**tokenizer(each, return_tensors="pt"))[0][0].mean(dim=0) for each in (TEXTS[0], "bread"))
    (states,) = classifier._saved.corpus.states
    torch.testing.assert_close(states[0], text)
    assert classifier._saved.word_scores[0][0] == pytest.approx(torch.cosine_similarity(text, word, dim=0).item())
    assert PromptClassifier(folder, ["this {text}"]).fit(TEXTS, LABELS).score(NEW, TRUTH) == 1
    pairs = PromptClassifier(folder).fit([("the", text) for text in TEXTS], LABELS)
    assert pairs.score([("the", text) for text in NEW], TRUTH) == 1


def test_a_run_reads_a_sentence_encoder_but_refuses_its_label_words(toy, model_folder):
    workspace.write_config(model_folder("sentence"), lleinc_verbalizer={"views": [{"pooling": "mean"}]})
    assert run()["mean"]["accuracy"] == 1
    failed = lleinc("run", "--config_yaml", "config.yaml", "--method", "lleinc-words", status=1)
    assert "no vocabulary head" in failed.stderr


def test_joined_models_explain_add_save_and_move(model_folder, tmp_path):
    models = [shutil.copytree(model_folder(kind), tmp_path / kind) for kind in ("roberta", "sentence")]
    classifier = PromptClassifier(models, TEMPLATES, tiny.WORDS).fit(TEXTS, LABELS)
    assert classifier.predict(NEW).tolist() == TRUTH
    (why,) = classifier.explain(NEW[:1], top=None)
    assert sum(each.share for each in why.examples) + why.label_words == pytest.approx(1)
    PromptClassifier(models, TEMPLATES, tiny.WORDS).fit(TEXTS[:10], LABELS[:10]).save(tmp_path / "saved")
    loaded = PromptClassifier.load(tmp_path / "saved")
    same(loaded.add(TEXTS[10:], LABELS[10:]), classifier)
    same(PromptClassifier(**loaded.get_params()).fit(TEXTS, LABELS), classifier)
    moved = [folder.rename(f"{folder}-moved") for folder in models]
    same(PromptClassifier.load(tmp_path / "saved", model=moved).add(TEXTS[10:], LABELS[10:]), classifier)
    with pytest.raises(ValueError, match="3 models were given"):
        PromptClassifier.load(tmp_path / "saved", model=[*moved, "another"])


def test_a_preset_follows_the_language_and_pairs_get_no_sentence_encoder(model_folder, monkeypatch):
    english, chinese, sentence = (str(model_folder(kind)) for kind in ("roberta", "bert", "sentence"))
    monkeypatch.setitem(setups.PRESETS, "best", {"en": [english, sentence], "zh": [chinese]})
    for texts, expected in [
        ("ab", f"{english} and {sentence}"),
        ("好坏", chinese),
        ([("a", "b"), ("b", "a")], english),
    ]:
        assert PromptClassifier().fit(list(texts), [0, 1])._saved.setup.names == expected
    with pytest.raises(ValueError, match="Did you mean 'balanced'"):
        PromptClassifier(preset="balance").fit(TEXTS, LABELS)
