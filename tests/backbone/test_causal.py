"""Causal prompts that share their start, against transformers on one prompt at a time."""

import pytest
import torch
import transformers
from openprompt.prompts import MixedTemplate
from openprompt_lleinc import View, encode
from openprompt_lleinc.backbone.batching import collate
from openprompt_lleinc.backbone.fast.causal import Start, can_share, shared_layers
from openprompt_lleinc.quantization import multiplies_int8, quantize
from torch.testing import assert_close

import tiny

SIZE = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2}
START = list(range(10, 30))


def model_of(kind, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=50, pad_token_id=0, intermediate_size=48, initializer_range=0.2, **SIZE, **settings
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def batch_of(prompts):
    rows = [{"input_ids": torch.tensor(own), "attention_mask": torch.ones(len(own), dtype=int)} for own in prompts]
    return collate(rows, pad_id=0)


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "smollm3"])
@pytest.mark.parametrize("known", [None, START[:5], [7, 7]], ids=["no start", "a start", "another start"])
@pytest.mark.parametrize(
    ("prompts", "tokens"),
    [
        ([[*START, 1, 2, 3], [*START, 4, 2], [*START, 1]], 26),
        ([START, [*START, 0, 0], [*START, 0, 5]], 26),  # The padding's token may stand in a text.
        ([[1, *START], [2], [3, 4]], 24),
    ],
)
def test_each_token_runs_once_and_has_the_states_of_its_prompt_alone(kind, known, prompts, tokens):
    plm = model_of(kind)
    assert can_share(plm)
    layers, places = shared_layers(plm, batch_of(prompts), known and Start(plm, torch.tensor(known)))
    assert len(layers[0]) == tokens or known == START[:5]
    for prompt, own in zip(prompts, places):
        alone = plm.base_model(torch.tensor([prompt]), output_hidden_states=True)
        assert_close(layers[-1][own[: len(prompt)]], alone.last_hidden_state[0], atol=1e-4, rtol=0)
        assert_close(torch.stack(layers)[:, own[: len(prompt)]], torch.cat(alone.hidden_states), atol=1e-3, rtol=0)


@torch.no_grad()
@pytest.mark.skipif(not multiplies_int8(torch.device("cpu")), reason="int8 needs an x86 processor")
@pytest.mark.parametrize("has_start", [False, True])
def test_in_int8_a_prompt_gets_the_same_states_beside_any_others(has_start):
    plm = model_of("smollm3")
    quantize(plm)
    start = Start(plm, torch.tensor(START)) if has_start else None
    prompts = [[*START, *torch.randint(50, (length,)).tolist()] for length in range(30, 90)]
    layers, places = shared_layers(plm, batch_of(prompts), start)
    for prompt, own in zip(prompts, places):
        alone, _ = shared_layers(plm, batch_of([prompt]), start)
        assert_close(layers[-1][own[: len(prompt)]], alone[-1][: len(prompt)], atol=1e-5, rtol=0)


def test_what_would_differ_is_left_to_transformers():
    plm = model_of("llama")
    assert not can_share(plm.train())
    plm.eval()
    plm.model.layers[0].register_forward_hook(lambda *given: None)
    assert not can_share(plm)
    assert not can_share(model_of("qwen2", use_sliding_window=True, sliding_window=4, max_window_layers=0))


def test_a_soft_template_keeps_its_batches_small(load, monkeypatch):
    kit = load("llama")
    kit.template = MixedTemplate(kit.plm, kit.tokenizer, '{"soft": "my"} ' + "the good " * 20 + tiny.TEMPLATE)
    tokens = tiny.tokens_in_each_layer(kit.plm.model.layers[0].mlp, monkeypatch)
    encode(kit.model(kit.manual()), kit.loader(tiny.examples(8), max_seq_length=128))
    assert max(tokens) <= 512 < sum(tokens)


def test_a_long_instruction_is_run_once_for_many_texts(load, monkeypatch):
    kit = load("llama", text="the good " * 20 + tiny.TEMPLATE)
    model = kit.model(kit.manual())
    loader = kit.loader(tiny.examples(8), max_seq_length=128)
    views = [View("output"), View("upper"), View("upper", "mean")]
    alone = encode(model, loader, views, max_tokens=1)
    tokens = tiny.tokens_in_each_layer(kit.plm.model.layers[0].mlp, monkeypatch)
    assert_close(encode(model, loader, views), alone, atol=1e-4, rtol=0)
    lengths = [int(row["attention_mask"].sum()) for row in loader.tensor_dataset]
    assert sum(tokens) / len(kit.plm.model.layers) <= sum(lengths) - 40 * (len(lengths) - 1)
