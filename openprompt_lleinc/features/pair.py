"""Pair models, which were trained to tell whether one text entails another."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PretrainedConfig

from ..compat.loading import refuse_random
from ..compat.syntax import defused
from ..encoding.batching import Prompt
from ..encoding.devices import device_of
from ..encoding.views import SCORES, Output, Stack, View, read
from .featurizer import Featurizer
from .models import LOADERS, Checkpoint, LanguageModel, Loader
from .whole_texts import WholeTextTemplate, rendered, shortened

_HYPOTHESIS, _ANY_CLASS = "This example is {}.", "important"


def _entailment(labels: Any) -> list[int]:
    return [int(index) for index, name in labels.items() if str(name).lower().startswith("entail")]


def _recognises(name: str) -> bool:
    config = PretrainedConfig.get_config_dict(name)[0]
    is_classifier = any(each.endswith("ForSequenceClassification") for each in config.get("architectures") or [])
    return is_classifier and bool(_entailment(config.get("id2label") or {}))


def _load(wanted: Checkpoint, device_map: Any) -> tuple[Any, Any, None]:
    options = {"revision": wanted.revision, "trust_remote_code": False}
    model, report = AutoModelForSequenceClassification.from_pretrained(
        wanted.name, dtype=wanted.dtype or "float32", device_map=device_map, output_loading_info=True, **options
    )
    if model.config.model_type == "xlnet":  # It reads the last position, which in a batch may be padding.
        raise ValueError("it is an XLNet pair model, and those cannot be read. Choose another entailment model.")
    refuse_random(wanted.name, sorted(report["missing_keys"]))
    return model, AutoTokenizer.from_pretrained(wanted.name, **options), None


LOADERS["pair"] = Loader(_recognises, _load)


class PairFeaturizer(Featurizer):
    """A pair is read as it is. A single text is read once for each option, with a hypothesis that names it."""

    VIEWS = (View(), View("upper"), SCORES)
    TEMPLATES = {("en", False): ["{text}"], ("en", True): ["{text} {text_b}"]}
    IS_PROMPTED = False
    SCORES_KIND = "entailment"

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        return model.checkpoint.loader == "pair"

    @classmethod
    def template(cls, model: LanguageModel, text: str) -> Any:
        return WholeTextTemplate(model.tokenizer, text)

    def read(self, template: Any, batch: Prompt, views: Sequence[View | Output]) -> list[Tensor]:
        """A view is taken at the token that the model's own classifier reads. The scores are those of its labels."""
        plm = self.model.plm
        inputs = {key: values.to(device_of(plm)) for key, values in batch.items() if key != "loss_ids"}
        outputs = plm(**inputs, output_hidden_states=True)
        layers = outputs.decoder_hidden_states if plm.config.is_encoder_decoder else outputs.hidden_states
        stack = Stack(layers, layers[-1], batch["loss_ids"] > 0)
        return [outputs.logits.float().log_softmax(1) if isinstance(own, Output) else read(own, stack) for own in views]

    def encode_texts(
        self, texts: Sequence[Sequence[str]], template: int, views: Sequence[View | Output], max_length: int
    ) -> tuple[list[Tensor], int]:
        tokenizer, pattern, is_pair = self.model.tokenizer, self.templates[template], len(texts[0]) > 1
        answers = [defused(answer, tokenizer.all_special_tokens) for answer in self.answers]
        hypotheses = [""] if is_pair else list(map(_HYPOTHESIS.format, answers or [_ANY_CLASS]))
        fixed = tokenizer.num_special_tokens_to_add(pair=True) + len(
            tokenizer.tokenize(rendered(pattern, ["", ""], tokenizer))
        )
        fixed += max(len(tokenizer.tokenize(hypothesis)) for hypothesis in hypotheses)
        texts, count = shortened(texts, tokenizer, pattern, fixed, max_length)
        if not is_pair:
            texts = [[rendered(pattern, text, tokenizer), hypothesis] for text in texts for hypothesis in hypotheses]
        found = self.encode([self._row(*pair) for pair in texts], template, views)
        by_text = [own.unflatten(0, (-1, len(hypotheses))) for own in found]
        return [
            self._scores(own, is_pair) if view == SCORES else own.flatten(1) for view, own in zip(views, by_text)
        ], count

    def word_scores(self, vectors: Mapping[int, Tensor], words: list[list[str]], max_length: int) -> Tensor:
        """It knows nothing of classes that are too many to list."""
        return torch.zeros(len(next(iter(vectors.values()))), len(words))

    def _row(self, premise: str, hypothesis: str) -> dict[str, list[int]]:
        row, config = dict(self.model.tokenizer(premise, hypothesis)), self.model.plm.config
        flags = [0] * len(row["input_ids"])
        flags[-1 if config.is_encoder_decoder or not self.model.tokenizer.cls_token else 0] = 1
        return {**row, "loss_ids": flags}

    def _scores(self, chances: Tensor, is_pair: bool) -> Tensor:
        """(texts, options) from the (texts, hypotheses, labels) log-probabilities of the model's own labels.

        For pairs, an option that is named as one of those labels gets its score, and the others get what remains.
        """
        labels = {str(name).lower().replace("_", " "): n for n, name in self.model.plm.config.id2label.items()}
        if not is_pair:
            return chances[:, : len(self.answers), _entailment(self.model.plm.config.id2label)[0]]
        named = [labels.get(answer.lower().partition(" (")[0]) for answer in self.answers]
        rest = [index for index in labels.values() if index not in named] or list(labels.values())
        columns = [chances[:, 0, rest if index is None else [index]].logsumexp(1, keepdim=True) for index in named]
        return torch.cat([chances[:, 0, :0], *columns], dim=1)
