"""NLI models, which were trained to tell whether one text entails another."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..backbone.batching import Prompt
from ..backbone.devices import device_of
from ..backbone.fast.deberta import is_plain_deberta, packed_deberta_layers
from ..backbone.forward import pooled
from ..backbone.models import LOADERS, Checkpoint, LanguageModel, Loader
from ..backbone.views import SCORES, Output, Stack, View
from ..compat.loading import DeviceMap, refuse_random
from ..compat.syntax import control_tokens, defused
from ..messages import listed, note
from .prompted import Featurizer
from .templates import WholeTextTemplate, rendered, shortened

LOADER = "pair"
_HYPOTHESIS = "This example is {}."
_ANY_CLASS = "important"  # This stands in the hypothesis if there are no options.


def entailment_column(labels: Mapping[int, str]) -> int:
    """The number of the label that stands for entailment, or -1 if there is none. Fact checkers call it support."""
    names = {index: str(name).strip().lower() for index, name in labels.items()}
    checks_facts = any(name.startswith("refute") for name in names.values())
    starts = ("entail", "support") if checks_facts else ("entail",)
    return next((index for index, name in names.items() if name.startswith(starts)), -1)


def _are_unnamed(labels: Mapping[int, str]) -> bool:
    return all(re.fullmatch(r"LABEL_\d+", str(name)) for name in labels.values())


def _labels(config: Mapping[str, Any]) -> dict[int, str]:
    """A classifier's labels. A config may name them in only one of its two tables, or in neither."""
    numbered = {index: f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    labels = {int(index): name for index, name in (config.get("id2label") or numbered).items()}
    by_name = config.get("label2id") or {}
    if _are_unnamed(labels) and set(by_name.values()) == set(labels):
        return {index: name for name, index in by_name.items()}
    return labels


def _recognises(name: str) -> bool:
    """A classifier that may be an NLI model counts as one, and is refused as it loads if that cannot be told."""
    config = PretrainedConfig.get_config_dict(name)[0]
    if not any(kind.endswith("ForSequenceClassification") for kind in config.get("architectures") or []):
        return False
    labels = _labels(config)
    names = list(map(str, labels.values()))
    has_contradiction = any(label.lower().startswith("contradict") for label in names)
    if entailment_column(labels) >= 0 or has_contradiction or (_are_unnamed(labels) and len(labels) in (2, 3)):
        return True
    note(f"No label of {name} is entailment ({listed(names, 5)}), so it is read without its classification layer.")
    return False


def _load(wanted: Checkpoint, device_map: DeviceMap) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    options = {"revision": wanted.revision, "trust_remote_code": False}
    labels = _labels(PretrainedConfig.get_config_dict(wanted.name, **options)[0])
    if entailment_column(labels) < 0:
        raise ValueError(
            f"its labels ({listed(list(map(str, labels.values())), 5)}) do not say which is entailment, if any is. "
            "In a copy of the model, name them under id2label in config.json. With 'entailment' among them it is "
            "read as an NLI model, and otherwise as a plain encoder."
        )
    model, report = AutoModelForSequenceClassification.from_pretrained(
        wanted.name, dtype=wanted.dtype or "float32", device_map=device_map, output_loading_info=True, **options
    )
    if model.config.model_type == "xlnet":  # It reads the last position, which in a batch may be padding.
        raise ValueError("it is an XLNet model for NLI, and those cannot be read. Choose another.")
    model.config.id2label = labels
    refuse_random(wanted.name, sorted(report["missing_keys"]))
    return model, AutoTokenizer.from_pretrained(wanted.name, **options)


LOADERS[LOADER] = Loader(_recognises, _load)


class NLIFeaturizer(Featurizer):
    """A pair is read as it is. A single text is read once for each option, with a hypothesis that names it."""

    VIEWS: Sequence[View | Output] = (View(), View("upper"), SCORES)
    TEMPLATES = {("en", False): ["{text}"], ("en", True): ["{text} {text_b}"]}
    IS_PROMPTED = False

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        return model.checkpoint.loader == LOADER

    @classmethod
    def template(cls, model: LanguageModel, text: str) -> WholeTextTemplate:
        return WholeTextTemplate(model.tokenizer, text)

    @property
    def scores_kind(self) -> str:
        return "entailment"

    def forward(self, template: WholeTextTemplate, batch: Prompt, views: Sequence[View | Output]) -> list[Tensor]:
        """A view is taken at the token that the model's own classifier reads. The scores are those of its labels."""
        plm = self.model.plm
        inputs = {key: values.to(device_of(plm)) for key, values in batch.items() if key != "loss_ids"}
        if is_plain_deberta(plm):
            layers, places = packed_deberta_layers(plm, inputs)
            logits = plm.classifier(plm.pooler(layers[-1][places[:, :1]]))
        else:
            outputs = plm(**inputs, output_hidden_states=True)
            layers = outputs.decoder_hidden_states if plm.config.is_encoder_decoder else outputs.hidden_states
            places = None
            logits = outputs.logits
        at_tokens = Stack(layers, layers[-1], batch["attention_mask"] > 0, places)
        at_read_token = Stack(layers, layers[-1], batch["loss_ids"] > 0, places)
        scores = logits.float().log_softmax(dim=1)
        return [scores if isinstance(view, Output) else pooled(view, (at_tokens, at_read_token)) for view in views]

    def encode_texts(
        self, texts: Sequence[Sequence[str]], template: int, views: Sequence[View | Output], max_length: int
    ) -> tuple[list[Tensor], int]:
        tokenizer = self.model.tokenizer
        pattern = self.templates[template]
        is_pair = len(texts[0]) > 1
        hypotheses = [""] if is_pair else self.hypotheses(self.prompt_fields.entries or [_ANY_CLASS])
        fixed = self.tokens_beside_text(pattern, hypotheses)
        texts, count = shortened(texts, tokenizer, pattern, fixed, max_length)
        if not is_pair:
            texts = [[rendered(pattern, text, tokenizer), hypothesis] for text in texts for hypothesis in hypotheses]

        found = []
        for view, states in zip(views, self.encode([self.row(*pair) for pair in texts], template, views)):
            by_text = states.unflatten(0, (-1, len(hypotheses)))
            found.append(self._scores(by_text, is_pair) if view == SCORES else by_text.flatten(1))
        return found, count

    def hypotheses(self, classes: Sequence[str]) -> list[str]:
        controls = control_tokens(self.model.tokenizer)
        return [_HYPOTHESIS.format(defused(entry, controls)) for entry in classes]

    def tokens_beside_text(self, template: WholeTextTemplate, hypotheses: Sequence[str]) -> int:
        """What the special tokens, the template and the longest hypothesis take."""
        tokenizer = self.model.tokenizer
        frame = tokenizer.tokenize(rendered(template, ["", ""], tokenizer))
        longest = max(len(tokenizer.tokenize(hypothesis)) for hypothesis in hypotheses)
        return int(tokenizer.num_special_tokens_to_add(pair=True)) + len(frame) + longest

    def zero_shot_scores(
        self, first_views: Mapping[Any, Tensor], class_texts: Sequence[Sequence[str]], max_length: int
    ) -> Tensor:
        """It knows nothing of classes that are too many to list."""
        return torch.zeros(len(first_views[self]), len(class_texts))

    def row(self, premise: str, hypothesis: str) -> dict[str, list[int]]:
        row = dict(self.model.tokenizer(premise, hypothesis))
        flags = [0] * len(row["input_ids"])
        reads_last_token = self.model.plm.config.is_encoder_decoder or not self.model.tokenizer.cls_token
        flags[-1 if reads_last_token else 0] = 1
        return {**row, "loss_ids": flags}

    def _scores(self, chances: Tensor, is_pair: bool) -> Tensor:
        """(texts, options) from the (texts, hypotheses, labels) log-probabilities of the model's own labels.

        For pairs, an option that is named as one of those labels gets its score, and the others get what remains.
        """
        labels = {str(name).lower().replace("_", " "): n for n, name in self.model.plm.config.id2label.items()}
        if not is_pair:
            return chances[:, : len(self.prompt_fields.entries), entailment_column(self.model.plm.config.id2label)]
        # A user's name may have a gloss of its own, as in "entailment (yes)".
        named = [labels.get(name.lower().partition(" (")[0]) for name in self.prompt_fields.names]
        rest = [index for index in labels.values() if index not in named] or list(labels.values())
        columns = [chances[:, 0, rest if index is None else [index]].logsumexp(1, keepdim=True) for index in named]
        return torch.cat([chances[:, 0, :0], *columns], dim=1)
