"""Instruction-tuned models, encoder-decoder or chat, which are read at the first token of their answer."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from ..backbone.answers import encode_with_options
from ..backbone.batching import Prompt, TokenRow
from ..backbone.devices import device_of
from ..backbone.fast.causal import Start, shared_length
from ..backbone.forward import evaluating
from ..backbone.models import LanguageModel
from ..backbone.views import HEAD_INPUT, SCORES, TEXT_MEAN, Output, View
from ..compat.chats import Chat
from ..compat.syntax import control_tokens, defused
from .prompted import Featurizer

if TYPE_CHECKING:
    from openprompt import Template

_MOST_INSTRUCTION_TOKENS = 1024


class InstructionFeaturizer(Featurizer):
    VIEWS: Sequence[View | Output] = (HEAD_INPUT, View("upper"), View("output", "mean"), SCORES)
    TEMPLATES = {
        ("en", False): ["{text} {question} {options}"],
        ("en", True): ["Sentence 1: {text} Sentence 2: {text_b} {question} {options}"],
    }

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        from ..compat.instructions import AnswerTokenizerWrapper

        return model.wrapper is AnswerTokenizerWrapper

    def forward(self, template: "Template", batch: Prompt, views: Sequence[View | Output]) -> list[Tensor]:
        return encode_with_options(self.model.plm, template, batch, views, self._starts.get(template))

    @cached_property
    def _starts(self) -> "dict[Template, Start]":
        """What stands before the text under each template, if the model is a classifier's own and so never changes."""
        return {}

    def tokenized(self, texts: Sequence[Sequence[str]], template: int, max_length: int) -> tuple[list[TokenRow], int]:
        """The instruction comes on top of ``max_length``, so that more options never leave less of the text."""
        longest = int(min(self.longest(self.model), max_length + _MOST_INSTRUCTION_TOKENS))
        bare, _ = super().tokenized([[text] * len(texts[0]) for text in ("a", "1")], template, longest)
        shared = bare[0]["input_ids"][: shared_length([row["input_ids"] for row in bare])]
        self._starts.setdefault(self.templates[template], Start(self.model.plm, shared))
        return super().tokenized(texts, template, min(longest, max_length + int(bare[0]["attention_mask"].sum())))

    def encode(self, rows: Sequence[TokenRow], template: int, views: Sequence[View | Output]) -> list[Tensor]:
        scores = Output("scores", tuple(map(tuple, self._answer_tokens())))
        return super().encode(rows, template, [scores if view == SCORES else view for view in views])

    def _answer_tokens(self) -> list[list[int]]:
        """Each option's tokens. Those that end it part it from a longer one that starts with it."""
        tokenizer = self.model.tokenizer
        controls = control_tokens(tokenizer)
        texts = [defused(answer, controls) for answer in self.prompt_fields.answers]
        if is_chat(self.model) and self.prompt_fields.follows_chat:
            return Chat(tokenizer).answer_tokens(texts)
        return [[*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id] for text in texts]


class ChatFeaturizer(InstructionFeaturizer):
    """The instruction comes first, so it is run once for all texts. A letter is one token, so one pass scores all."""

    VIEWS = (HEAD_INPUT, View("upper"), TEXT_MEAN, SCORES)
    TEMPLATES = {
        ("en", False): ["{question}\n{lettered_options}\nText: {text}"],
        ("en", True): ["{question}\n{lettered_options}\nSentence 1: {text}\nSentence 2: {text_b}"],
    }

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        return is_chat(model)


def instructed(model: LanguageModel) -> LanguageModel:
    """The same model, with a wrapper that gives it instructions if it can take any."""
    if model.wrapper is None:  # Such a model needs nothing of OpenPrompt, which is slow to import.
        return model
    from ..compat.instructions import instruction_wrapper

    return model._replace(wrapper=instruction_wrapper(model.wrapper, model.tokenizer) or model.wrapper)


def is_chat(model: LanguageModel) -> bool:
    """Whether it is read through its chat template."""
    if model.wrapper is None:
        return False
    from ..compat.instructions import ChatTokenizerWrapper

    return model.wrapper is ChatTokenizerWrapper


def preamble_of(model: LanguageModel) -> str:
    """What stands between a chat model's turn and its answer. Any other model has none."""
    return Chat(model.tokenizer).preamble if is_chat(model) else ""


def is_instruction_tuned(model: LanguageModel) -> bool:
    """A chat model has a chat template. FLAN-T5's config is T5's, but it no longer answers a blank with a sentinel."""
    if model.wrapper is None:
        return False
    from ..compat.instructions import T5TokenizerWrapper, instruction_wrapper
    from ..compat.tokenization import sentinels

    if model.wrapper is not T5TokenizerWrapper:
        return instruction_wrapper(model.wrapper, model.tokenizer) is not None
    if model.lacks_decoder:
        return False
    name, token = next(iter(sentinels(model.tokenizer).items()))
    blank = model.tokenizer(f"The {name.lstrip('▁')} walks in the park.", return_tensors="pt").to(device_of(model.plm))
    start = blank.input_ids.new_tensor([[model.tokenizer.pad_token_id]])
    with evaluating(model.plm):
        return int(model.plm(input_ids=blank.input_ids, decoder_input_ids=start).logits[0, 0].argmax()) != token
