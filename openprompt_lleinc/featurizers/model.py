"""A local language model under one template, as a featurizer of plain texts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from torch import Tensor

from ..backbone.models import LOADERS, Checkpoint, LanguageModel
from ..backbone.views import OUTPUTS, SCORES, Output, View
from ..head.features import Features
from .base import Batch, ClassTexts, Scoring, Spec, TaskDescription, TextFeaturizer
from .instruction import instructed
from .prompt_fields import PromptFields, has_prompt_fields
from .prompted import Featurizer
from .runtime import Runtime
from .sentence import SENTENCE_VIEWS
from .templates import filled, has_mask


@dataclass(frozen=True)
class ModelFeaturizer(TextFeaturizer, kind="model"):
    """One forward pass. The :class:`Featurizer` for that kind of backbone does the work on tokens.

    Attributes:
        checkpoint: It states the coarsest precision that any stored features were made in.
        views: What is taken from the pass. ``SCORES`` comes last, if it is there.
    """

    checkpoint: Checkpoint
    template: str
    views: tuple[View | Output, ...]
    max_length: int
    prompt_fields: PromptFields = PromptFields()

    def transform(self, batch: Batch) -> Features:
        tensors, shortened = self.prompted(batch.runtime).encode_texts(batch.texts, 0, self.views, self.max_length)
        batch.chunk.count_shortened(shortened)
        return Features(tensors[:-1], tensors[-1]) if self.stores_scores else Features(tensors)

    def for_task(self, task: TaskDescription) -> "ModelFeaturizer":
        fields = task.prompt_fields if self.takes_letters else task.prompt_fields._replace(lettered_options="")
        return replace(self, prompt_fields=fields) if self.takes_prompt_fields else self

    @property
    def takes_letters(self) -> bool:
        return "{lettered_options}" in self.template

    @property
    def takes_options(self) -> bool:
        return self.stores_scores or self.takes_letters or "{options}" in self.template

    @property
    def takes_prompt_fields(self) -> bool:
        return self.takes_options or has_prompt_fields(self.template)

    @property
    def is_sentence_encoder(self) -> bool:
        return self.views[0] in SENTENCE_VIEWS

    @property
    def frame(self) -> str | None:
        """What takes room from a text's window. An instruction's question and options come on top of that."""
        frame = re.sub(r"\{\w+\}", "", self.template)
        if has_prompt_fields(self.template) and not self.stores_scores:
            fields = self.prompt_fields
            return f"{frame} {fields.question} {fields.lettered_options or fields.options}"
        return frame

    @property
    def view_count(self) -> int:
        return sum(view != SCORES for view in self.views)

    @property
    def stores_scores(self) -> bool:
        return SCORES in self.views

    @property
    def reads_windows(self) -> bool:
        return True

    @property
    def family(self) -> Checkpoint:
        return self.checkpoint

    def cost(self, runtime: Runtime) -> float:
        """Sentence encoders always come first, since they also search long texts."""
        return 0 if self.is_sentence_encoder else runtime.model(self.checkpoint).parameter_count

    @property
    def _holds_scores(self) -> bool:
        """If the classes are too many to list, their scores are worked out from the first view."""
        return self.stores_scores and bool(self.prompt_fields.entries)

    def scoring(self, runtime: Runtime) -> Scoring | None:
        prompted = self.prompted(runtime)
        if self._holds_scores:
            return Scoring(prompted.scores_kind, sees_question=True)
        if self.views[0] != prompted.VIEWS[0]:  # Another kind of model has taken the place of the saved one.
            return None
        return Scoring(prompted.VIEW_SCORES_KIND, sees_question=prompted.IS_PROMPTED)

    def zero_shot_scores(self, features: Mapping[Any, Features], class_texts: ClassTexts, runtime: Runtime) -> Tensor:
        if self._holds_scores:
            return super().zero_shot_scores(features, class_texts, runtime)
        first_views = {featurizer.prompted(runtime): own.views[0] for featurizer, own in features.items()}
        return self.prompted(runtime).zero_shot_scores(first_views, class_texts, self.max_length)

    def _needs_mask(self, runtime: Runtime) -> bool:
        pools_mask = any(isinstance(view, View) and view.pooling == "mask" for view in self.views)
        return pools_mask and runtime.model(self.checkpoint).wrapper is not None

    def language_model(self, runtime: Runtime) -> LanguageModel:
        model = runtime.model(self.checkpoint)
        return instructed(model) if self.stores_scores and self._needs_mask(runtime) else model

    def prompted(self, runtime: Runtime) -> Featurizer:
        """The model under this template, which works on tokens."""
        needs_mask = self._needs_mask(runtime)

        def build() -> Featurizer:
            model = self.language_model(runtime)
            lacks_mask = needs_mask and self.stores_scores and not has_mask(self.template)
            text = f"{self.template} {{mask}}" if lacks_mask else self.template
            kind = Featurizer.kind_of(model)
            template = kind.template(model, filled(text, self.prompt_fields, model.tokenizer, needs_mask))
            return kind(model, [template], cache=runtime.state_cache, prompt_fields=self.prompt_fields)

        return runtime.kept((self.checkpoint, self.template, self.prompt_fields, runtime.cache), build)

    @property
    def spec(self) -> Spec:
        views = [asdict(view) if isinstance(view, View) else {"output": view.name} for view in self.views]
        return {
            "kind": self.kind,
            "model": self.checkpoint._asdict(),
            "template": self.template,
            "views": views,
            "max_length": self.max_length,
        }

    @classmethod
    def from_spec(cls, spec: Spec) -> "ModelFeaturizer":
        checkpoint = Checkpoint(**spec["model"])
        if checkpoint.loader not in (None, *LOADERS):
            raise LookupError("a model's loader is not known")
        views = tuple(OUTPUTS[view["output"]] if "output" in view else View(**view) for view in spec["views"])
        return cls(checkpoint, spec["template"], views, int(spec["max_length"]))


def model_featurizers(featurizers: Sequence[TextFeaturizer]) -> list[ModelFeaturizer]:
    return [featurizer for featurizer in featurizers if isinstance(featurizer, ModelFeaturizer)]


def sentence_vectors(batch: Batch, class_texts: ClassTexts) -> tuple[Tensor, Tensor]:
    """The first sentence encoder's vectors for texts that fit it, and their cosines to each class's texts."""
    encoder = next(other for other in model_featurizers(batch.featurizers) if other.is_sentence_encoder)
    features = batch.features(encoder)
    return features.views[0], encoder.zero_shot_scores({encoder: features}, class_texts, batch.runtime)
