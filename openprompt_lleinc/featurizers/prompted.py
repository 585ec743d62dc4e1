"""One model under its templates. OpenPrompt is imported only by the methods that sentence encoders do without."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..backbone.batching import Prompt, TokenRow, trim
from ..backbone.cache import StateCache
from ..backbone.devices import device_of
from ..backbone.encoder import Encoder
from ..backbone.forward import encode_views, longest_prompt
from ..backbone.models import LanguageModel
from ..backbone.views import ALL_VIEWS, HEAD_INPUT, Output, View
from .prompt_fields import PromptFields
from .states import States, by_view
from .templates import check_template, too_long_for

if TYPE_CHECKING:
    from openprompt import PromptDataLoader, PromptForClassification, Template
    from openprompt.data_utils import InputFeatures

KINDS: list[type["Featurizer"]] = []
_NO_PROMPT_FIELDS = PromptFields()
Encode = Callable[[Sequence[TokenRow], int, Sequence[View]], list[Tensor]]


class Featurizer:
    """A subclass is a kind of backbone, which every entry point then uses for the models that it :meth:`accepts`.

    Attributes:
        VIEWS: What a classifier reads of this kind of model. The label words are scored from the first.
        TEMPLATES: The default templates, by language and by whether the texts are pairs.
        ASKING: What follows the text in a further default template, if the user has a question.
        IS_PROMPTED: Whether the user's templates are meant for it, when it is joined with other kinds.
        SHORTENS_TEXTS: Whether it may be given more tokens than it can read, and then leaves out the end.
        VIEW_SCORES_KIND: What :meth:`zero_shot_scores` gives. The head has a scale for each kind.
        prompt_fields: What the prompt says of the task.
    """

    VIEWS: Sequence[View | Output] = ALL_VIEWS
    TEMPLATES: Mapping[tuple[str, bool], list[str]] = {}
    ASKING = ""
    IS_PROMPTED = True
    SHORTENS_TEXTS = False
    VIEW_SCORES_KIND = "vocabulary"
    ENCODER = Encoder

    def __init_subclass__(cls) -> None:
        KINDS.insert(0, cls)

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        raise NotImplementedError

    @staticmethod
    def kind_of(model: LanguageModel) -> type["Featurizer"]:
        """The last kind to be declared that accepts the model."""
        return next(kind for kind in KINDS if kind.accepts(model))

    @staticmethod
    def of(model: LanguageModel, templates: Sequence["Template"], **options: Any) -> "Featurizer":
        return Featurizer.kind_of(model)(model, templates, **options)

    @classmethod
    def longest(cls, model: LanguageModel) -> float:
        """The most tokens that the model can read."""
        return longest_prompt(model.plm, model.tokenizer)

    @classmethod
    def default_templates(cls, language: str, pairs: bool, has_question: bool) -> list[str]:
        templates = cls.TEMPLATES.get((language, pairs), cls.TEMPLATES["en", pairs])
        if not (has_question and cls.ASKING):
            return list(templates)
        places = "{text} {text_b}" if pairs else "{text}"
        return [f"{places} {cls.ASKING}", *templates]

    @classmethod
    def prefix(cls, model: LanguageModel) -> str:
        """What starts the default templates for this model."""
        return ""

    @classmethod
    def template(cls, model: LanguageModel, text: str) -> "Template":
        """A template from a text in OpenPrompt's syntax that holds no code."""
        from .prompts import MasklessTemplate

        template = MasklessTemplate(model.tokenizer, text)
        check_template(template, model.is_causal)
        return template

    def __init__(
        self,
        model: LanguageModel,
        templates: Sequence["Template"],
        cache: StateCache | None = None,
        progress: bool = False,
        prompt_fields: PromptFields = _NO_PROMPT_FIELDS,
    ) -> None:
        self.model = model
        self.templates = templates
        self.prompt_fields = prompt_fields
        self.encoders = [self.ENCODER(model.plm, template, cache, progress, self.forward) for template in templates]

    @property
    def scores_kind(self) -> str:
        """As ``VIEW_SCORES_KIND``, for its ``SCORES`` if it has that view."""
        return "options"

    def forward(self, template: "Template", batch: Prompt, views: Sequence[View]) -> list[Tensor]:
        """A (rows, width) tensor for each view of a trimmed batch, in the model's mode and with gradients."""
        return encode_views(self.model.plm, template, batch, views)

    def of_batch(self, batch: "InputFeatures", views: Sequence[View]) -> States:
        """One of OpenPrompt's batches, in the model's mode and with gradients."""
        forward = partial(self.forward, self.templates[0], trim(batch))
        return States(self.model.plm, [by_view(forward, views, batch["loss_ids"][0])])

    def of_rows(
        self, rows: Sequence[Sequence[TokenRow]], views: Sequence[View] = (), encode: Encode | None = None
    ) -> States:
        """Tokenised rows under each template. ``encode`` may stand in for :meth:`encode`, to share out the work."""
        templates = []
        for template, template_rows in enumerate(rows):
            forward = partial(encode or self.encode, template_rows, template)
            templates.append(by_view(forward, views, template_rows[0]["loss_ids"]))
        return States(self.model.plm, templates, rows[0])

    def encode(self, rows: Sequence[TokenRow], template: int, views: Sequence[View | Output]) -> list[Tensor]:
        """Rows that were tokenised under the template with this index."""
        return self.encoders[template].encode(rows, views)

    def encode_texts(
        self, texts: Sequence[Sequence[str]], template: int, views: Sequence[View | Output], max_length: int
    ) -> tuple[list[Tensor], int]:
        """A (texts, width) tensor for each view, and how many texts were shortened. A text has one or two parts."""
        rows, shortened = self.tokenized(texts, template, max_length)
        return self.encode(rows, template, views), shortened

    def tokenized(self, texts: Sequence[Sequence[str]], template: int, max_length: int) -> tuple[list[TokenRow], int]:
        from .prompts import InputExample, as_text, tokenize

        lengths = {"max_seq_length": max_length, "decoder_max_length": self.mask_count(template) + 2}
        wrapper = self.model.new_wrapper(truncate_method="balanced", **lengths)
        examples = as_text((InputExample(None, *text) for text in texts), wrapper)
        try:
            rows = tokenize(self.templates[template], wrapper, examples)
        except (ValueError, ZeroDivisionError):
            raise too_long_for(self.templates[template], max_length) from None
        return rows, wrapper.num_truncated_sentences

    def mask_count(self, template: int) -> int:
        return 1 if self.model.is_causal else sum("mask" in part for part in self.templates[template].text)

    def zero_shot_scores(
        self, first_views: Mapping[Any, Tensor], class_texts: Sequence[Sequence[str]], max_length: int
    ) -> Tensor:
        """(texts, classes): the label words' log-probabilities.

        ``first_views`` has the first view from each featurizer of this model, each of which has one template.
        """
        from openprompt.prompts import ManualVerbalizer

        plm = self.model.plm
        label_words = list(map(list, class_texts))
        manual = ManualVerbalizer(self.model.tokenizer, label_words=label_words, multi_token_handler="mean")
        manual.to(device_of(plm))
        templates = [{HEAD_INPUT: view.unflatten(1, (own.mask_count(0), -1))} for own, view in first_views.items()]
        logits = (chunk.logits(manual.label_words_ids.flatten())[:, 0] for chunk in States(plm, templates).chunks())
        return torch.cat([manual.process_logits(part).cpu() for part in logits])


def featurizer_of(
    model: "PromptForClassification", loader: "PromptDataLoader | None" = None, progress: bool = False
) -> Featurizer:
    """The featurizer for a ``PromptForClassification``'s model and template."""
    if loader is not None and not hasattr(loader, "tensor_dataset"):
        raise TypeError(f"Expected a PromptDataLoader, not {type(loader).__name__}.")
    model = getattr(model, "module", model)
    wrapper = None if loader is None else type(loader.tokenizer_wrapper)
    language_model = LanguageModel(model.plm, model.template.tokenizer, wrapper)
    return Featurizer.of(language_model, [model.template], progress=progress)


def encode(
    model: "PromptForClassification",
    loader: "PromptDataLoader",
    views: Sequence[View] = (View(),),
    *,
    max_tokens: int | None = None,
    progress: bool = True,
) -> list[torch.Tensor]:
    """Read hidden states for every row of a loader, without padding, dropout or the vocabulary head.

    Args:
        model: A ``PromptForClassification`` or ``PromptModel``, on any device.
        loader: A ``PromptDataLoader``. Its batch size and shuffling are ignored.
        views: What to read; by default the last layer's state at the mask.
        max_tokens: Padded tokens in one batch; by default 512 on a CPU and 16,384 elsewhere.
        progress: Whether to show a progress bar once the work has taken a second.

    Returns:
        One float32 CPU tensor of shape (rows, width) for each view, in the order of the loader's dataset.

    Raises:
        ValueError: If a prompt has no mask for a view that needs one or is too long, or a layer is out of range.
    """
    return featurizer_of(model, loader, progress).encoders[0].encode(loader.tensor_dataset, views, max_tokens)
