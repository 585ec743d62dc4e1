"""Our verbalizers under OpenPrompt's own runners."""

import pytest
import torch
from openprompt import ClassificationRunner, ProtoVerbClassificationRunner
from openprompt.data_utils import InputExample
from openprompt_lleinc import EnsembleVerbalizer, encode, predict_logits

import tiny
from scripts import MAKERS, TEST, TRAIN

# Wrong labels: a verbalizer that learned from these would fail the test split.
VALID = [InputExample(text_a=row.text_a, label=(row.label + 1) % 3) for row in tiny.examples(2, start=40)]


def build(kit, name, config, mode, freeze=False):
    config.plm.optimize.freeze_para = freeze
    if mode:
        config.train.train_verblizer = mode
    runner = ProtoVerbClassificationRunner if mode else ClassificationRunner
    loaders = kit.loader(TRAIN, shuffle=True), kit.loader(VALID), kit.loader(TEST)
    return runner(kit.model(MAKERS[name](kit), freeze), config, *loaders)


@pytest.mark.parametrize("clean", [True, False])
@pytest.mark.parametrize("mode", [None, "pre", "post", "alternate"])
@pytest.mark.parametrize("name", ["lleinc", "proto", "proto-words", "ensemble"])
def test_tuned_runs_learn_from_the_training_split(load, runner_config, name, mode, clean):
    runner_config.train.clean = clean
    kit = load("llama")
    runner = build(kit, name, runner_config, mode)
    score = runner.run()
    assert score >= 0.9
    verbalizer = runner.model.verbalizer
    learner = verbalizer.verbalizers[1] if name == "ensemble" else verbalizer
    assert len(learner.state_dict()["example_labels"]) == len(TRAIN)
    if not (name.startswith("proto") and mode in ("pre", "alternate")):  # those hold the prototypes still
        torch.testing.assert_close(learner.state_dict()["example_states"], encode(runner.model, kit.loader(TRAIN))[0])
    if not clean:
        again = build(load("llama"), name, runner_config, mode)
        again.train_dataloader = None
        assert again.test("best") == score
        # transformers 4.57 leaves a tuned model's layers wrapped, so only the reloaded one is packed.
        torch.testing.assert_close(*(predict_logits(each.model, kit.loader(TEST)) for each in (runner, again)))


@pytest.mark.parametrize("clean", [True, False])
@pytest.mark.parametrize("mode", [None, "post"])
@pytest.mark.parametrize("name", ["lleinc", "proto"])
def test_a_frozen_run_encodes_each_split_once_without_padding(load, runner_config, name, mode, clean):
    runner_config.train.clean = clean
    kit, shapes = load("llama"), []
    kit.plm.get_input_embeddings().register_forward_hook(lambda _, inputs, __: shapes.append(inputs[0].shape))
    assert build(kit, name, runner_config, mode, freeze=True).run() >= 0.9
    assert [shape[0] for shape in shapes] == [len(TRAIN), len(VALID), len(TEST)]
    assert max(shape[1] for shape in shapes) < 20


@pytest.mark.parametrize("name", ["proto-words", "ensemble"])
def test_post_tunes_by_the_label_words_alone(load, runner_config, name, monkeypatch):
    runner_config.train.clean = True
    monkeypatch.setitem(MAKERS, "manual", lambda kit: kit.manual())
    monkeypatch.setitem(MAKERS, "ensemble", lambda kit: EnsembleVerbalizer([kit.manual(), MAKERS["proto"](kit)]))
    weights = []
    for each, mode in ((name, "post"), ("manual", None)):
        runner = build(load("llama"), each, runner_config, mode)
        torch.manual_seed(0)
        runner_config.train.num_epochs = 1
        runner.fit()
        weights.append(runner.model.plm.get_output_embeddings().weight)
    assert not torch.equal(weights[0], load("llama").plm.get_output_embeddings().weight)
    torch.testing.assert_close(*weights, atol=1e-7, rtol=0)
