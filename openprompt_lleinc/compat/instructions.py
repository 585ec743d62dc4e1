"""Tokenizer wrappers for instruction-tuned models, which OpenPrompt lacks. The mask is the answer's first token."""

from functools import cached_property
from typing import Any

from openprompt.plms import LMTokenizerWrapper, T5LMTokenizerWrapper, T5TokenizerWrapper
from openprompt.plms.utils import TokenizerWrapper
from transformers import PreTrainedTokenizerBase

_MESSAGE = "\0"
_ANSWER = "\1"
# Some chat templates state today's date, which would change the states every day.
_FIXED_DATE = "{% macro strftime_now(format) %}1 January 2025{% endmacro %}"


class AnswerTokenizerWrapper(T5LMTokenizerWrapper):
    """The encoder reads what comes before the mask, and the decoder takes one step. No sentinel is used."""

    def truncate_decoder_inputs(self, inputs: dict[str, list[int]]) -> dict[str, list[int]]:
        return {"decoder_input_ids": [self.tokenizer.pad_token_id], "loss_ids": [1]}


class ChatTokenizerWrapper(LMTokenizerWrapper):
    """What comes before the mask is the user's message, in the model's own chat template."""

    num_special_tokens_to_add = 0

    def add_special_tokens(self, encoder_inputs: dict[str, list[int]]) -> dict[str, list[int]]:
        """A chat template holds its own special tokens."""
        return encoder_inputs

    @cached_property
    def _around_message(self) -> list[str]:
        return (_chat(self.tokenizer, is_answered=False) + preamble(self.tokenizer)).split(_MESSAGE)

    def tokenize_one_example(self, wrapped_example: list[Any], teacher_forcing: bool) -> dict[str, Any]:
        pieces, fields = wrapped_example
        opening, closing = self._around_message
        mask = next((n for n, piece in enumerate(pieces) if piece["text"] == self.template_mask_token), len(pieces))
        no_flags = dict.fromkeys(pieces[0], 0)
        # Pieces are tokenised one by one, and a space belongs to the word that follows it.
        bare_opening = opening.rstrip(" ")
        spaces = opening[len(bare_opening) :]
        message = [{**pieces[0], "text": spaces + pieces[0]["text"]}, *pieces[1:mask]][:mask]
        turn = [{**no_flags, "text": bare_opening}, *message, {**no_flags, "text": closing}, *pieces[mask:]]
        return super().tokenize_one_example([turn, fields], teacher_forcing)


def _chat(tokenizer: PreTrainedTokenizerBase, is_answered: bool) -> str:
    """A chat of one message, which either waits for the model's turn or has had its answer."""
    messages = [{"role": "user", "content": _MESSAGE}]
    if is_answered:
        messages.append({"role": "assistant", "content": _ANSWER})
    return tokenizer.apply_chat_template(
        messages,
        chat_template=_FIXED_DATE + tokenizer.get_chat_template(),
        add_generation_prompt=not is_answered,
        enable_thinking=False,
        tokenize=False,
    )


def preamble(tokenizer: PreTrainedTokenizerBase) -> str:
    """What a chat model writes in its turn before its answer starts: a channel's header, or an empty reasoning."""
    waiting = _chat(tokenizer, is_answered=False)
    before_answer, answer, _ = _chat(tokenizer, is_answered=True).partition(_ANSWER)
    if answer and before_answer.startswith(waiting):
        return before_answer.removeprefix(waiting).rstrip(" ")
    # Such a template opens the reasoning for a new turn, and leaves it out of a finished one.
    return "\n</think>\n\n" if waiting.rstrip().endswith("<think>") else ""


def instruction_wrapper(
    wrapper: type[TokenizerWrapper], tokenizer: PreTrainedTokenizerBase
) -> type[TokenizerWrapper] | None:
    """The wrapper that instructs a model whose usual wrapper is this one, or ``None`` if it takes no instructions."""
    if issubclass(wrapper, T5TokenizerWrapper | T5LMTokenizerWrapper):
        return AnswerTokenizerWrapper
    if issubclass(wrapper, LMTokenizerWrapper) and tokenizer.chat_template:
        return ChatTokenizerWrapper
    return None
