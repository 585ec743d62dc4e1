"""Tokenizer wrappers for instruction-tuned models, which OpenPrompt lacks. The mask is the answer's first token."""

from functools import cached_property
from typing import Any

from openprompt.plms import LMTokenizerWrapper, T5LMTokenizerWrapper, T5TokenizerWrapper

_MESSAGE = "\0"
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
        template = _FIXED_DATE + self.tokenizer.get_chat_template()
        options = {"chat_template": template, "add_generation_prompt": True, "enable_thinking": False}
        chat = self.tokenizer.apply_chat_template([{"role": "user", "content": _MESSAGE}], tokenize=False, **options)
        return chat.split(_MESSAGE)

    def tokenize_one_example(self, wrapped_example: Any, teacher_forcing: bool) -> dict[str, Any]:
        (pieces, fields), (opening, closing) = wrapped_example, self._around_message
        mask = next((n for n, piece in enumerate(pieces) if piece["text"] == self.template_mask_token), len(pieces))
        plain, bare = dict.fromkeys(pieces[0], 0), opening.rstrip(" ")
        # Pieces are tokenised one by one, and a space belongs to the word that follows it.
        message = [{**pieces[0], "text": opening[len(bare) :] + pieces[0]["text"]}, *pieces[1:mask]][:mask]
        turn = [{**plain, "text": bare}, *message, {**plain, "text": closing}, *pieces[mask:]]
        return super().tokenize_one_example((turn, fields), teacher_forcing)


def instruction_wrapper(wrapper: Any, tokenizer: Any) -> Any:
    """The wrapper that instructs a model whose usual wrapper is this one, or ``None`` if it takes no instructions."""
    if issubclass(wrapper or object, T5TokenizerWrapper | T5LMTokenizerWrapper):
        return AnswerTokenizerWrapper
    return (
        ChatTokenizerWrapper if issubclass(wrapper or object, LMTokenizerWrapper) and tokenizer.chat_template else None
    )
