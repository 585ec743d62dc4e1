"""A classifier's featurizers side by side."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch

from ..backbone.cache import same_states, tolerance
from ..backbone.devices import device_of
from ..backbone.models import Checkpoint
from ..head.features import Features
from ..head.store import ExampleStore, Row
from ..limits import FEATURE_GROUPS, TOKENS
from ..messages import note_shortened
from .base import Batch, Chunk, Parts, TaskDescription, TextFeaturizer, in_chunks
from .instruction import is_chat, preamble_of
from .llm import LLMFeaturizer
from .model import ModelFeaturizer, model_featurizers
from .prompt_fields import PromptFields
from .runtime import Runtime
from .windows import Windows, pieces_of

ByMember = dict[int, Features]
"""Some members' features of the same texts, by the members' positions."""


@dataclass(frozen=True)
class FeaturizerUnion:
    """Its ``members`` get the same texts, and a long one in the same windows.

    A store keeps their features *packed* into one list of tensors: all the views, and then all the stored scores.
    """

    members: tuple[TextFeaturizer, ...]
    has_pairs: bool
    max_length: int
    max_windows: int
    task: TaskDescription = TaskDescription()

    def __post_init__(self) -> None:
        TOKENS.check(self.max_length, "A prompt")
        TOKENS.check(self.max_length * self.max_windows, "A text, in all its windows,")
        FEATURE_GROUPS.check(self.tensor_count, "The classifier")
        if not any(member.view_count for member in self.members):
            raise ValueError("A classifier needs a featurizer that gives a view. Add a model beside those of scores.")

    @property
    def positions(self) -> list[int]:
        return list(range(len(self.members)))

    @property
    def tensor_count(self) -> int:
        return sum(member.view_count + member.stores_scores for member in self.members)

    @cached_property
    def model_members(self) -> list[ModelFeaturizer]:
        return model_featurizers(self.members)

    @cached_property
    def llm_member(self) -> LLMFeaturizer | None:
        return next((member for member in self.members if isinstance(member, LLMFeaturizer)), None)

    @property
    def local_positions(self) -> list[int]:
        return [position for position, member in enumerate(self.members) if member is not self.llm_member]

    @property
    def checkpoints(self) -> tuple[Checkpoint, ...]:
        return tuple(dict.fromkeys(member.checkpoint for member in self.model_members))

    @property
    def names(self) -> str:
        return " and ".join([model.name for model in self.checkpoints] or [member.kind for member in self.members])

    @property
    def coarsest_dtype(self) -> str | None:
        return max((checkpoint.dtype for checkpoint in self.checkpoints), key=tolerance, default="float32")

    @property
    def takes_options(self) -> bool:
        return any(member.takes_options for member in self.model_members)

    def device(self, runtime: Runtime) -> torch.device:
        """Where the first model's inputs go, which follows ``device_map``."""
        return device_of(runtime.model(self.checkpoints[0]).plm) if self.checkpoints else torch.device("cpu")

    def preambles(self, runtime: Runtime) -> list[str]:
        """For each model, what stands between a chat's turn and its answer."""
        models = {member.checkpoint: member.language_model(runtime) for member in self.model_members}
        return list(map(preamble_of, models.values()))

    def for_task(self, task: TaskDescription, runtime: Runtime) -> "FeaturizerUnion":
        """It fills in the task's ``prompt_fields``, so that all the prompts word it in the same way."""
        prompt_fields = PromptFields()
        if any(member.takes_prompt_fields for member in self.model_members):
            has_chat = any(is_chat(own.language_model(runtime)) for own in self.model_members if not own.takes_letters)
            listed = task.class_texts if self.takes_options else ()
            only_lettered = all(member.takes_letters for member in self.model_members if member.takes_options)
            prompt_fields = PromptFields.of(task.question, listed, self.has_pairs, has_chat, only_lettered)
        return self.with_task(task._replace(prompt_fields=prompt_fields))

    def with_task(self, task: TaskDescription) -> "FeaturizerUnion":
        return replace(self, members=tuple(member.for_task(task) for member in self.members), task=task)

    def with_checkpoints(self, changed: Mapping[Checkpoint, Checkpoint]) -> "FeaturizerUnion":
        members = [
            replace(member, checkpoint=changed[member.checkpoint]) if isinstance(member, ModelFeaturizer) else member
            for member in self.members
        ]
        return replace(self, members=tuple(members))

    @cached_property
    def _frames(self) -> frozenset[tuple[Checkpoint, str]]:
        return frozenset((own.checkpoint, own.frame) for own in self.model_members if own.frame is not None)

    @property
    def windowing(self) -> Hashable:
        """All that decides where a text's windows end."""
        return self._frames, self.has_pairs, self.max_length, self.max_windows

    def windows(self, runtime: Runtime) -> Windows:
        """A pair is not cut, and nor is a text that no model reads."""

        def build() -> Windows:
            tokenizers = [runtime.model(checkpoint).tokenizer for checkpoint in dict(self._frames)]
            most = self.max_windows if tokenizers and not self.has_pairs else 1
            return Windows(tokenizers, [frame for _, frame in self._frames], self.max_length, most)

        return runtime.kept(self.windowing, build)

    def shared_members(self, other: "FeaturizerUnion") -> dict[int, int]:
        """For each member that gives the same features in the other union, its position there."""
        if self.windowing != other.windowing:
            return {}
        return {own: other.members.index(member) for own, member in enumerate(self.members) if member in other.members}

    def gives_same_features(self, other: "FeaturizerUnion") -> bool:
        return self.windowing == other.windowing and self.members == other.members

    def transform(self, texts: Sequence[Parts], positions: Iterable[int], runtime: Runtime, chunk: Chunk) -> ByMember:
        """The features that these members give the texts of one chunk."""
        batch = Batch(texts, runtime, self.members, self.windows(runtime), chunk)
        in_windows, averaged = _in_windows(batch)
        members = {position: self.members[position] for position in positions}
        return {
            position: averaged(in_windows.features(member)) if member.reads_windows else batch.features(member)
            for position, member in members.items()
        }

    def transform_all(self, texts: Sequence[Parts], positions: Sequence[int], runtime: Runtime) -> ByMember:
        """As :meth:`transform`, for any number of texts."""
        if not texts:
            probe = self.probe(runtime)
            return {position: probe[position][:0] for position in positions}
        chunks = []
        shortened = 0
        for chunk in in_chunks(len(texts), runtime.progress):
            chunks.append(self.transform([texts[row] for row in chunk.positions], positions, runtime, chunk))
            shortened += chunk.shortened
        note_shortened(shortened, len(texts))
        return {position: Features.concatenated([found[position] for found in chunks]) for position in positions}

    def probe(self, runtime: Runtime) -> ByMember:
        """The features of one fixed text, for a classifier that has none of its own."""
        text = ("Thank you.", "Thank you.") if self.has_pairs else ("Thank you.",)
        return self.transform([text], self.positions, runtime, Chunk())

    def packed_features(self, texts: Sequence[Parts], runtime: Runtime) -> Features:
        """What a store keeps of these texts."""
        return self.pack(self.transform_all(texts, self.positions, runtime))

    def with_rows(self, known: ExampleStore, rows: Sequence[Row], runtime: Runtime) -> ExampleStore:
        """A store of exactly these rows. Only the texts that the known store lacks go through the models."""
        if not rows:
            return ExampleStore([], self.packed_features([], runtime))
        store = known.with_rows(rows, partial(self.packed_features, runtime=runtime))
        batch = Batch([row.key for row in store.rows], runtime, self.members, self.windows(runtime), Chunk())
        fresh = {position: batch.features(own) for position, own in enumerate(self.members) if own.depends_on_row}
        return ExampleStore(store.rows, self.pack(self.unpack(store.features) | fresh))

    def pack(self, features: ByMember) -> Features:
        in_order = [features[position] for position in self.positions]
        views = [view for own in in_order for view in own.views]
        return Features([*views, *(own.zero_shot_scores for own in in_order if own.zero_shot_scores is not None)])

    def unpack(self, packed: Features, positions: Iterable[int] | None = None) -> ByMember:
        tensors = iter(packed.views)
        views = [[next(tensors) for _ in range(member.view_count)] for member in self.members]
        scores = [next(tensors) if member.stores_scores else None for member in self.members]
        wanted = self.positions if positions is None else positions
        return {position: Features(views[position], scores[position]) for position in wanted}

    def still_gives(self, packed: Features, texts: Sequence[Parts], runtime: Runtime) -> bool:
        """Whether the first two texts still get their stored features, up to another device's rounding."""
        if not texts:
            return True
        fresh = self.pack(self.transform(texts[:2], self.positions, runtime, Chunk()))
        return all(same_states(new, old[:2], self.coarsest_dtype) for new, old in zip(fresh.views, packed.views))


def _in_windows(batch: Batch) -> tuple[Batch, Callable[[Features], Features]]:
    """The batch with each long text in windows, and what averages their features by their lengths."""
    by_text = [[text] for text in batch.texts]
    cut = 0
    for row, (text, *_) in enumerate(batch.texts):
        if batch.windows.is_long(text):
            spans, is_cut = batch.windows.of(text)
            by_text[row] = [(window,) for window in pieces_of(text, spans)]
            cut += is_cut
    batch.chunk.count_shortened(cut)
    windows = batch.of([window for own in by_text for window in own])
    if len(windows.texts) == len(batch.texts):
        return windows, lambda features: features
    lengths = [torch.tensor([len(window[0]) + 1.0 for window in own]) for own in by_text]
    weights = torch.block_diag(*(own / own.sum() for own in lengths))
    return windows, lambda features: features.map(weights.matmul)
