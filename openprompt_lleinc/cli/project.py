"""A classifier that lives in a folder, with what only the commands need of it."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..estimator import PromptClassifier
from ..evaluation.active_learning import Progress
from ..evaluation.counting import Count, Population
from ..evaluation.held_out import estimate
from ..evaluation.learning_curve import Learning, learning_curve
from ..head.store import Row
from ..head.targets import TargetKind
from ..persistence.index import INDEX
from ..persistence.locking import locked, version_of
from ..persistence.serialize import Columns
from ..pipeline import provenance
from ..pipeline.cascade import Cascade
from ..pipeline.state import FittedState
from ..pipeline.task import has_tags
from ..pipeline.validation import declared_classes, like_classes, parse_rows
from ..tables.values import Label, Target, Text, parts
from .previous_fit import PreviousFit, setup_in

# A batch costs about half a minute on two cores. Its cost is its characters times the models' parameters.
_BATCH_COST = 2e13
_FEWEST_PARAMETERS = 10**6  # Even without a model, a text takes some time.
_ACCELERATOR_GAIN = 50
_PROMPT_CHARACTERS = 100
_CHARACTERS_A_TOKEN = 4
_LLM_SHARES = (0, 0.1, 0.25, 0.5, 1)

_MODEL_SETTINGS = ("model", "preset", "language", "templates", "method", "dtype", "max_length", "max_windows", "early")


class Project(PromptClassifier):
    """It also knows the tables that its examples came from, and builds on what its folder held."""

    @classmethod
    def fit_into(
        cls,
        folder: Path,
        texts: Sequence[Text],
        labels: Sequence[Any],
        unlabeled: Sequence[Text],
        classes: Mapping[str, str],
        columns: Columns | None,
        settings: Mapping[str, Any],
        force: bool = False,
        is_codebook: bool = False,
        selections: provenance.Selections | None = None,
        sources: Sequence[Path] = (),
        max_calls: int | None = None,
    ) -> "Project":
        """Fit and save. Stored features are reused.

        Unless ``force`` is true, a classifier that is in the folder keeps its added examples, and whichever of its
        settings, declared classes and unlabelled texts are not given here.

        Args:
            columns: The names of the table's ``text`` and ``label`` columns, for later commands to look for.
            settings: Those of the constructor's arguments that the user gave.
            is_codebook: Whether ``classes`` replaces the saved descriptions even of classes that it does not describe.
            selections, sources: As for :meth:`remember_sources`.
        """
        examples, further = parse_rows(texts, labels, unlabeled)

        def fitted(found: PreviousFit) -> "Project":
            previous = PreviousFit(folder) if force else found
            project = cls(**previous.kept_settings(cls().get_params(), settings), **settings)
            if "llm_url" in settings and not project.llm:
                raise ValueError("--llm-url needs the model's name as --llm.")
            if "llm_share" in settings and not (project.llm or project.llm_column):
                raise ValueError("--llm-share needs a large model, as --llm or --llm-column.")
            project.limit_calls(max_calls)
            # How a text was chosen stays true, even after a fresh start.
            project._adopt_folder(folder, version_of(folder), found.rows)
            project.remember_sources(selections or {}, sources)
            # Without a table, a codebook brings only its codes and its variable's name.
            brought = {role: names for role, names in (columns or {}).items() if names}
            project._columns = columns if columns and columns["text"] else previous.columns | brought
            kept = previous.kept_rows(examples, further)
            rows = examples + further + previous.with_current_answers(kept, examples + further, project.llm_column)
            tag_columns = previous.tag_columns if has_tags(rows) and not classes else ()
            wanted = classes if is_codebook else previous.kept_classes(classes, rows)
            setup = setup_in(folder)
            checkpoints = setup.featurizer.checkpoints if setup and not force else ()
            project._fit(rows, declared_classes(rows, wanted, tag_columns), tag_columns, setup, checkpoints)
            return project

        if not (folder / INDEX).exists():  # Taking the lock now would leave a new folder behind if the fit failed.
            project = fitted(PreviousFit(folder))
            with locked(folder, sources):
                if not (folder / INDEX).exists():
                    project.save(folder)
                    return project
        with locked(folder):
            previous = PreviousFit.load(folder)
            project = fitted(previous)
            project.save(folder)
        previous.note_losses(project.state_.store.rows)
        return project

    def check_address(self) -> None:
        """Raise a ``ValueError`` now if a server will be needed and has no address."""
        if self.llm:
            self._cascade().runtime.server(self.llm)

    def limit_calls(self, max_calls: int | None) -> "Project":
        """Stop rather than ask a server more often than this."""
        self._max_calls = max_calls
        return self

    def accuracy_by_llm_share(self) -> dict[float, float]:
        """The estimated accuracy if the large model were asked about these shares of the texts."""
        cascade = self._cascade(with_models=False)
        estimates = {share: estimate(replace(cascade, llm_share=share)).overall.accuracy for share in _LLM_SHARES}
        return {share: accuracy for share, accuracy in estimates.items() if accuracy is not None}

    def remember_sources(self, selections: provenance.Selections, sources: Sequence[Path] = ()) -> "Project":
        """Know how some texts were chosen, and which files texts are about to come from."""
        self._remember(selections, sources)
        return self

    @classmethod
    def models_in(cls, folder: Path, given: Collection[str]) -> dict[str, Any]:
        """The settings by which the classifier in a folder chose and ran its models, but for those that are given."""
        defaults = cls().get_params()
        return PreviousFit.load(folder).kept_settings({name: defaults[name] for name in _MODEL_SETTINGS}, given)

    def remember_columns(self, columns: Columns) -> "Project":
        """Keep those of a table's column names that this classifier lacks."""
        self._columns = columns | {role: names for role, names in self._columns.items() if names}
        return self

    def take_rows(self, rows: Sequence[Row]) -> None:
        """Refit to exactly these rows, unless it has them already."""
        if set(self._marked(rows)) != set(self.state_.store.rows):
            self._refit(self.state_, rows)

    def go_back_to(self, state: FittedState) -> None:
        self.state_ = state

    def check_classes(self, classes: Sequence[Label]) -> None:
        """Raise a ``ValueError`` if its settings would not allow these classes."""
        self._decision_settings.check(classes, self.state_.task.kind)

    @property
    def cascade(self) -> Cascade:
        return self._cascade()

    @property
    def withholding_cascade(self) -> Cascade:
        return self._withholding_cascade()

    def count_drawn(
        self,
        population: Population,
        sample: Sequence[Text],
        labels: Sequence[Target],
        sample_by: Sequence[Hashable] | None,
        rest: bool,
        is_verified: bool,
    ) -> Count:
        """A count by a sample whose draw may be known. Its last few rows may have no label."""
        labels = like_classes(labels, self.table_classes)
        return self._count(population, sample, labels, sample_by, rest, is_verified, len(sample) - len(labels))

    def batches(self, texts: Sequence[Text], processes: int, variables: int = 1) -> Iterator[Sequence[Text]]:
        """The texts in parts that are little work to lose. They depend on no clock, so every run cuts the same ones."""
        union = self.state_.featurizer
        parameters = sum(self._runtime.model(checkpoint).parameter_count for checkpoint in union.checkpoints)
        gain = 1 if union.device(self._runtime).type == "cpu" else _ACCELERATOR_GAIN
        budget = processes * _BATCH_COST / max(parameters, _FEWEST_PARAMETERS) * gain / variables
        prompt = _PROMPT_CHARACTERS + len(union.task.prompt_fields.question) + len(union.task.prompt_fields.options)
        longest = _CHARACTERS_A_TOKEN * union.max_length * union.max_windows
        start = 0
        characters = 0
        for end, text in enumerate(texts, 1):
            characters += prompt + min(sum(map(len, parts(text))), longest)
            if end == len(texts) or (characters >= budget and end - start >= processes):
                yield texts[start:end]
                start = end
                characters = 0

    def learning_curve(self) -> Learning:
        return learning_curve(self.cascade)

    def search_progress(self, wanted: Label) -> Progress:
        return Progress.of(self.state_, wanted)

    @property
    def table_classes(self) -> list[Label]:
        """In the order that tables show them."""
        return self.state_.task.table_classes

    @property
    def model_names(self) -> str:
        return self.state_.featurizer.names

    @property
    def examples(self) -> list[Text]:
        return [row.text for row in self.state_.store.labelled.rows]

    @property
    def texts(self) -> list[Text]:
        """The examples and the unlabelled texts."""
        return [row.text for row in self.state_.store.rows]

    @property
    def pseudo_label_count(self) -> int:
        """How many unlabelled texts have joined the examples."""
        return len(self.state_.head.pseudo_labels)

    @property
    def can_audit(self) -> bool:
        return bool(len(self.state_.head.held_out))

    @property
    def has_suggestions(self) -> bool:
        return self.state_.head.labelled.provenance.has_suggestions

    @property
    def kind(self) -> TargetKind:
        return self.state_.task.kind

    @property
    def has_scale(self) -> bool:
        return self.state_.task.scale is not None

    @property
    def separator(self) -> str | None:
        """What parted the tags in the training table's cells."""
        return next(iter(self._columns.get("separator", [])), None)

    @property
    def answers_early(self) -> bool:
        return any(stage.may_answer for stage in self.cascade.stages[:-1])

    @property
    def reads_windows(self) -> bool:
        return self.state_.featurizer.windows(self._runtime).most > 1
