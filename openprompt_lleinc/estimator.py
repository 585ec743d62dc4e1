"""``PromptClassifier``."""

import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .distillation.report import Distillation
from .evaluation import active_learning, counting, metrics
from .evaluation.audit import audit
from .evaluation.held_out import Estimate, estimate
from .evaluation.random_samples import Sample, grouped_sample
from .featurizers import Checkpoint, DeviceMap
from .featurizers.choice import parse_models
from .featurizers.runtime import Runtime
from .head.decision import DEFAULT_BALANCE
from .head.store import Origin, Row
from .persistence import serialize
from .persistence.folder import files_for, write_folder
from .persistence.index import INDEX, check_replaceable
from .persistence.locking import locked, version_of
from .persistence.suggested import add_suggested, load_suggested
from .pipeline import provenance
from .pipeline.arguments import Arguments, GivenWords
from .pipeline.cascade import Cascade, Collected, check_llm_share
from .pipeline.checks import check_models
from .pipeline.decision import DecisionSettings
from .pipeline.fit import fit, refit, without
from .pipeline.llm import classes_in_answers, with_server_answers
from .pipeline.predictions import Explanation, Prediction, WhichToExplain, predictions
from .pipeline.scale import Order
from .pipeline.state import FittedState, Setup
from .pipeline.task import Declared, Task, note_unused_words
from .pipeline.validation import (
    Classes,
    Labels,
    Texts,
    columns_of,
    declared_classes,
    matrix_columns,
    note_respelt,
    parse_coders,
    parse_groups,
    parse_rows,
    parse_targets,
    parse_texts,
    parse_weights,
    rows_of,
    with_levels,
    with_llm_answers,
)
from .tables.selection import SUGGESTED, Selection, text_digest
from .tables.values import UNSURE, Label, Text, public, text_key

Classifier = TypeVar("Classifier", bound="PromptClassifier")
_LEAST_PROBABILITY = 1e-15


class PromptClassifier(ClassifierMixin, BaseEstimator):
    """Classifies texts, or pairs of texts, from a few examples of each class, with a frozen language model.

    Texts may be a list, an array, or a pandas or ``datasets`` column. Pairs are tuples, or two columns. The arguments
    are checked by :meth:`fit`. Until then, every other method raises ``NotFittedError``. Threads may share one.

    Args:
        model: A hub name or a folder of an instruction-tuned, masked, causal or encoder-decoder model, a sentence
            encoder or an NLI model; or a list of them, to be joined. By default the preset chooses.
        templates: Such as ``["{text} It was {mask}."]``, or ``["{text} {question} {options}"]`` for an
            instruction-tuned model, with ``{text_b}`` for pairs; or in OpenPrompt's syntax without Python. A chat model
            takes ``{lettered_options}`` too. By default they follow the model's kind and the examples' language.
        label_words: A word or a list of words for some or all labels. Other classes use their names, where those
            are readable. ``False`` uses no label words.
        method: ``"lleinc"`` (the default), or ``"proto"`` for ProtoVerb, which cannot explain.
        preset: In place of ``model``: ``"fast"``, ``"balanced"`` (the default) or ``"best"``. Each has models for
            English, for Chinese and for any other language.
        question: What you want to know of each text, in plain words, such as ``"Is this message a complaint?"``.
        tags: Whether a text may have several labels, or none. Examples whose labels are lists say so too.
        order: The classes as the levels of a scale, from the lowest, such as ``["low", "middle", "high"]``. Neighbours
            then share their examples, and each prediction has an ``expected`` value. Numbers are their own values,
            and other levels count from 1. A map from the levels to numbers gives them other values.
        language: A code such as ``"de"``, which chooses among those. By default it is read from the examples.
        llm: A large language model to ask, by its name on a server that speaks OpenAI's chat protocol. Its answers are
            weighed beside the local models. It needs the ``llm`` extra, and takes any key from ``OPENAI_API_KEY``.
        llm_url: That server's address, to which the texts are sent. By default it is ``OPENAI_BASE_URL``. It is never
            saved, so set it again after :meth:`load`.
        llm_column: In place of ``llm``, the column in which such a model's answers already stand. Texts are then given
            as a DataFrame that has it.
        llm_share: About this share of the texts, those that the local models are least sure of, get the large model's
            answer. By default all do. It may be changed after fitting.
        class_mix: How common each class is among the texts to be classified; the probabilities are true for that mix.
            By default it is as among the examples, smoothed. It may be ``"even"``, or a map such as
            ``{"fraud": 0.02}``, in which the other classes divide the rest. It may be changed after fitting.
        balance: The answer is the class whose probability, divided by its share to this power, is largest. 0 answers
            the likeliest class, and 1 makes every class's recall count equally. It may be changed after fitting.
        threshold: Below this confidence, :meth:`predict` answers ``"unsure"``; by default it never does. It may be
            changed after fitting.
        max_novelty: A text that is stranger than this share of the held-out examples, such as 0.95, is answered
            ``"unsure"``. It may be changed after fitting.
        precision: The share of the answers that should be right, such as 0.95, or a map from some labels to such
            shares. The held-out examples set thresholds for it. Where they cannot show it, a note says so and the
            answers are ``"unsure"``. With about equal numbers of examples, it needs a ``class_mix``. It may be changed
            after fitting.
        early: Whether a text is answered as soon as the models and templates that have read it are sure, as it is
            by default. ``False`` has all of them read every text. It may be changed after fitting.
        max_length: The most tokens in a prompt, 256 by default. An instruction-tuned model's question and options
            come on top.
        max_windows: A longer text is read in up to this many windows, and the rest of it is left out. By default it
            is 16. A pair always has one.
        dtype: ``"float32"``, ``"bfloat16"``, ``"float16"``, ``"int8"``, or ``"auto"`` for the model's own. By
            default a preset uses int8 on an x86 processor. Otherwise it is the model's own on a CUDA GPU that
            computes in it, and elsewhere float32, unless that would take over two thirds of the memory.
        device_map: As for transformers and Accelerate, for a model larger than one device. By default the whole
            model goes to the GPU or to Apple silicon, if there is one.
        cache: A folder in which to keep hidden states, so that other fits and processes reuse them. None by default.
        progress: Whether to show a progress bar once the work has taken a second.

    Attributes:
        classes_: (classes,), the sorted labels, in the order of ``predict_proba``'s columns.
        estimate_: What the held-out examples show: the accuracy ``overall``, and each class's recall (``by_class``) and
            ``precision``. Each has ``examples``, ``accuracy`` and a 95% ``interval``, and the last two are ``None``
            where the examples are too few. It also has the ``balanced_accuracy``, the ``baseline`` of always giving
            the commonest answer, the share to be ``answered``, and the classes with ``too_few`` examples to judge.
            The ``mix`` is that of the texts for which it holds, and its ``basis`` says which examples it rests on;
            suggested ones never count. It prints as a summary.
    """

    state_: FittedState
    _runtime: Runtime
    _columns: serialize.Columns
    _max_calls: int | None = None  # Only the commands limit the calls to a server.
    _models_are_checked = True
    _versions: Mapping[Path, str | None] = {}  # What each folder held when this classifier last loaded or saved it.
    _selections: provenance.Selections = {}  # How texts were chosen, which it knows before they come as examples.
    _sources: Sequence[Path] = ()  # The files that its texts came from. What it saves is no more readable.

    def __init__(
        self,
        model: str | Path | Sequence[str | Path] | None = None,
        templates: Sequence[str] | None = None,
        label_words: GivenWords = None,
        method: str = "lleinc",
        *,
        preset: str | None = None,
        question: str | None = None,
        tags: bool = False,
        order: Order | None = None,
        language: str | None = None,
        llm: str | None = None,
        llm_url: str | None = None,
        llm_column: str | None = None,
        llm_share: float = 1.0,
        class_mix: str | Mapping[Any, float] | None = None,
        balance: float = DEFAULT_BALANCE,
        threshold: float | None = None,
        max_novelty: float | None = None,
        precision: float | Mapping[Any, float] | None = None,
        early: bool = True,
        max_length: int | None = None,
        max_windows: int | None = None,
        dtype: str | None = None,
        device_map: DeviceMap = None,
        cache: str | Path | None = None,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.templates = templates
        self.label_words = label_words
        self.method = method
        self.preset = preset
        self.question = question
        self.tags = tags
        self.order = order
        self.language = language
        self.llm = llm
        self.llm_url = llm_url
        self.llm_column = llm_column
        self.llm_share = llm_share
        self.class_mix = class_mix
        self.balance = balance
        self.threshold = threshold
        self.max_novelty = max_novelty
        self.precision = precision
        self.early = early
        self.max_length = max_length
        self.max_windows = max_windows
        self.dtype = dtype
        self.device_map = device_map
        self.cache = cache
        self.progress = progress

    def fit(
        self,
        texts: Texts | None = None,
        labels: Labels | None = None,
        unlabeled: Texts | None = None,
        *,
        classes: Classes | None = None,
        X: Texts | None = None,
        y: Labels | None = None,
    ) -> "PromptClassifier":
        """Encode the examples and fit, without a gradient step on the model. Returns this classifier.

        Args:
            texts: The examples. With ``llm_column`` and no ``labels``, they are unlabelled, and the classes may come
                from that column.
            labels: One string, number or boolean for each. Spellings that differ in case or spacing are merged.
                A text may come several times, as with a row for each coder, and its labels then count as votes.
                For tags, give a list for each text, or a 0/1 array or DataFrame with a column for each tag.
            unlabeled: Further texts of the same kind, in any mix of classes. The surest of them join the examples
                with guessed labels, and all are kept for :meth:`suggest`.
            classes: Classes that need no example, as a list of names or a map from names to descriptions. With two
                or more, ``texts`` and ``labels`` may be empty.
            X, y: scikit-learn's names for ``texts`` and ``labels``.

        Raises:
            ValueError: For an empty text or label (with its index), a single class, an invalid argument, or input
                past a stated limit.
            OSError: If the model cannot be loaded.
        """
        texts = X if texts is None else texts
        labels = y if labels is None else labels
        if self.llm_column and labels is None and unlabeled is None:
            texts, unlabeled = None, texts
        if texts is None and labels is None and (classes is not None or self.order is not None or self.llm_column):
            texts = labels = []
        if texts is None or labels is None:
            raise TypeError("fit needs the texts and their labels, as in fit(texts, labels).")
        examples, further = parse_rows(texts, labels, unlabeled, bool(self.tags), self.llm_column)
        tag_columns = matrix_columns(labels)
        if not tag_columns:
            note_respelt(labels, examples)
        columns = columns_of(texts if examples else unlabeled, None if tag_columns else labels, self.llm_column)
        with self._lock:
            self._fit(examples + further, declared_classes(examples, classes, tag_columns), tag_columns)
            self._columns = columns
            self._versions = {}
            self._sources = ()
        return self

    def _fit(
        self,
        rows: list[Row],
        declared: Declared,
        tag_columns: Sequence[Label],
        earlier: Setup | None = None,
        checkpoints: Sequence[Checkpoint] = (),
    ) -> None:
        """Choose the models and fit to these rows, labelled or not.

        ``earlier`` may have features to reuse, and ``checkpoints`` the commits to keep.
        """
        rows = self._marked(rows)
        arguments = Arguments.of(self.get_params())
        if arguments.order:
            declared = with_levels(declared, list(arguments.order), rows)
        if arguments.llm_column and not (declared or any(row.is_example for row in rows)):
            declared = classes_in_answers(rows, arguments.tags)
        task = Task.of([row for row in rows if row.label is not None], arguments, declared, tag_columns)
        note_unused_words(task.classes, self.label_words)
        settings = self._decision_settings
        settings.check(task.classes, task.kind)
        settings.check_promise(provenance.provenance_of(rows))
        check_llm_share(self.llm_share)
        runtime = self._with_options(Runtime(self.device_map, follows_device=not self.dtype))
        state = fit(arguments, task, rows, runtime, earlier, checkpoints)
        self._runtime = runtime
        self.state_ = state
        self._models_are_checked = True
        settings.note_limits(state.head, settings.decision(state.head, task.classes), task.classes)

    def _refit(self, setup: Setup, rows: Sequence[Row]) -> None:
        """Replace the state by a fit to exactly these rows."""
        rows = self._marked(rows)
        task = Task.of(rows, setup.arguments, setup.task.declared, setup.task.tag_columns)
        self._decision_settings.check(task.classes, task.kind)
        self.state_ = refit(setup, task, rows, self._cascade().runtime)
        if not self.state_.featurizer.gives_same_features(setup.featurizer):
            self._runtime = self._runtime.with_only(self.state_.featurizer.checkpoints)

    def _remember(self, selections: provenance.Selections, sources: Sequence[Path] = ()) -> None:
        """Know how some texts were chosen, and which files texts are about to come from."""
        with self._lock:
            self._selections = provenance.merged(self._selections, selections)
            self._sources = [*self._sources, *(source.resolve() for source in sources)]

    def _adopt_folder(self, folder: Path, version: str | None, rows: Sequence[Row]) -> None:
        """Take the place of this version of a folder's classifier, which has these rows."""
        self._versions = {folder.resolve(): version}
        suggested = dict.fromkeys(load_suggested(folder), Selection(SUGGESTED))
        self._remember(provenance.merged(suggested, provenance.selections_of(rows)))

    def _marked(self, rows: Sequence[Row]) -> list[Row]:
        """The rows, with their votes counted and with how they were chosen, as a fit would store them."""
        return provenance.tallied(provenance.with_selections(rows, self._selections))

    @property
    def _decision_settings(self) -> DecisionSettings:
        class_mix = dict(self.class_mix) if isinstance(self.class_mix, pd.Series) else self.class_mix
        return DecisionSettings(class_mix, self.balance, self.threshold, self.max_novelty, self.precision)

    @property
    def _lock(self) -> AbstractContextManager[bool]:
        """Whoever replaces or saves the state holds this, so that no change is lost. Readers need no lock."""
        return self.__dict__.setdefault("_writer_lock", threading.RLock())

    def _fitted_state(self) -> FittedState:
        check_is_fitted(self, "state_", msg="This %(name)s is not fitted. Call fit(texts, labels) first.")
        return self.state_

    def _with_options(self, runtime: Runtime) -> Runtime:
        """With those of the arguments that every call takes anew."""
        return replace(
            runtime, cache=self.cache, progress=self.progress, llm_url=self.llm_url, max_calls=self._max_calls
        )

    def _cascade(self, with_models: bool = True) -> Cascade:
        """The state and the settings as they are now, which a call keeps throughout."""
        state = self._fitted_state()
        runtime = self._with_options(self._runtime)
        if with_models and not self._models_are_checked:
            check_models(state, state.first_scores, runtime)
            self._models_are_checked = True
        return Cascade(state, runtime, self._decision_settings, bool(self.early), self.llm_share)

    def _withholding_cascade(self) -> Cascade:
        """For a call that may answer "unsure", and so needs all that a promised precision does."""
        cascade = self._cascade()
        cascade.settings.check_promise(cascade.state.head.labelled.provenance)
        return cascade

    @property
    def classes_(self) -> NDArray[Any]:
        task = self._fitted_state().task
        return np.array(task.classes)[task.array_order]

    @property
    def estimate_(self) -> Estimate:
        return estimate(self._cascade(with_models=False))

    def classify(self, texts: Texts, explain: bool = False) -> list[Prediction]:
        """Each text's ``label``, ``confidence``, ``probabilities``, ``novelty``, ``unsure`` and ``early``.

        With ``explain``, each prediction also has the ``explanation`` that :meth:`explain` would give. An
        empty string, as LIME and SHAP make, gets the classes' probabilities in the ``class_mix``.

        Raises:
            ValueError: For ``None`` or NaN (with its index), or pairs where the examples were single or the reverse.
        """
        return _predictions(self._withholding_cascade(), texts, bool(explain))

    def evaluate(self, texts: Texts, labels: Labels, coders: Iterable[Hashable] | None = None) -> metrics.Evaluation:
        """The ``accuracy``, ``macro_f1``, Cohen's ``kappa``, ``coverage`` and figures ``by_class`` on labelled texts.

        The result's ``table()`` has the figures with their 95% intervals. An example is judged as if it had been held
        out, or is left out if the examples are too few for that.

        Args:
            texts, labels: As for :meth:`fit`. A text may come once for each person who coded it.
            coders: Who gave each label. The result's ``coders`` then has Krippendorff's ``alpha`` among those people,
                and how far the classifier and the other coders each agree with one who is held out.

        Raises:
            ValueError: For an empty text or label, if their numbers differ, or for a label that a scale lacks.
        """
        cascade = self._withholding_cascade()
        state = cascade.state
        texts = _texts_for(state, texts)
        truth = metrics.true_labels(state, texts, _labels_for(state, labels, len(texts), known=False))
        people = parse_coders(coders, len(texts))
        if cascade.llm_share == 1:  # Its own accuracy needs the answers, which the cascade would ask for anyway.
            texts = with_server_answers(state, texts, cascade.runtime)
        answered = _predictions(cascade, texts, lambda position, label: label != truth[position])
        unseen = metrics.as_if_unseen(cascade.judged_state, cascade.decision, texts, answered)
        texts = [texts[position] for position in unseen]
        truth = [truth[position] for position in unseen]
        people = people and [people[position] for position in unseen]
        worth = metrics.text_worth(state, texts, self._selections)
        figures = metrics.measure(state.task, texts, truth, list(unseen.values()), people, worth)
        return replace(figures, llm_accuracy=metrics.llm_accuracy(state, texts, truth))

    def predict_proba(self, texts: Texts) -> NDArray[np.float64]:
        """(texts, classes) probabilities in the ``class_mix``, ordered as ``classes_``. Raises as :meth:`classify`."""
        cascade = self._cascade()
        return _collected(cascade, texts).probabilities[:, cascade.state.task.array_order].numpy()

    @available_if(lambda classifier: classifier.state_.task.kind.is_multilabel)
    def decision_function(self, texts: Texts) -> NDArray[np.float64]:
        """For tags only, the log-odds of :meth:`predict_proba`. scikit-learn's scorers misread that for two tags."""
        return logit(self.predict_proba(texts).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))

    def predict(self, texts: Texts) -> NDArray[Any] | Sequence[Label | list[Label]]:
        """(texts,), the labels that ``balance`` chooses, or ``"unsure"`` if withheld. Raises as :meth:`classify`.

        Tags come as they were given to :meth:`fit`: as a list for each text, or as a 0/1 array.
        """
        cascade = self._withholding_cascade()
        results = _collected(cascade, texts)
        task = cascade.state.task
        is_unsure = results.is_unsure.numpy()
        if task.tag_columns:
            labels = results.chosen[:, task.array_order].long().numpy()
            is_unsure = is_unsure[:, None]
        elif task.kind.is_multilabel:
            return [UNSURE if withheld else tags for withheld, tags in zip(is_unsure, task.labels(results.chosen))]
        else:
            labels = np.array(task.classes)[results.preferences.argmax(dim=1).numpy()]
        return np.where(is_unsure, UNSURE, labels.astype(object)) if is_unsure.any() else labels

    def score(self, X: Texts, y: Labels, sample_weight: Sequence[float] | None = None) -> float:
        """The accuracy of :meth:`predict` on texts ``X`` with labels ``y``, in which "unsure" counts as wrong.

        Raises:
            ValueError: For an empty text or label, or if their numbers differ.
        """
        cascade = self._withholding_cascade()
        state = cascade.state
        results = _collected(cascade, _texts_for(state, X))
        answers = state.task.labels(results.chosen)
        right = [answer == public(label) for answer, label in zip(answers, _labels_for(state, y, len(answers)))]
        return float(np.average(np.array(right, dtype=bool) & ~results.is_unsure.numpy(), weights=sample_weight))

    def explain(self, texts: Texts, top: int | None = 3) -> list[Explanation]:
        """For each text, the ``top`` examples (3; ``None`` for all) that carried its prediction, and their shares.

        Returns:
            Objects with ``text``, ``prediction``, ``confidence``, ``score``, ``examples`` (each with ``text``,
            ``label``, ``share`` and ``guessed``), ``other_examples``, ``label_words``, ``llm``, ``early`` and, for a
            long text, the ``passage`` that decided. The shares are exact, and sum to 1.

        Raises:
            ValueError: If the method is ``"proto"``, or ``top`` is negative.
        """
        if top is not None and not (isinstance(top, Integral) and top >= 0):
            raise ValueError(f"top must be a whole number that is not negative, or None, not {top!r}.")
        explained = _predictions(self._cascade(), texts, explain=True, top=top)
        return [prediction.explanation for prediction in explained if prediction.explanation]

    def audit(self) -> pd.DataFrame:
        """Every example, judged as if it had been held out, with the most probably mislabelled first.

        Returns:
            The columns ``text``, ``label``, ``label_probability``, ``rival`` (the likeliest other class),
            ``rival_probability`` and ``suspect`` (whether the rival wins, whether or not the mix of classes
            is counted).

        Raises:
            ValueError: If most of the examples are in classes that have fewer than four.
        """
        cascade = self._cascade(with_models=False)
        return audit(cascade.judged_state, cascade.decision)

    def count(
        self,
        texts: Texts,
        sample: Texts,
        labels: Labels,
        *,
        by: Iterable[Hashable] | None = None,
        sample_by: Iterable[Hashable] | None = None,
        rest: bool = False,
        weights: Iterable[float] | None = None,
        versus: Hashable | None = None,
    ) -> pd.DataFrame:
        """Each class's or tag's share of the texts, with a 95% interval that holds however poor the classifier is.

        The method is prediction-powered inference with a fitted slope (Angelopoulos, Duchi and Zrnic, 2023).

        Args:
            texts: All the texts, the sampled ones included.
            sample: Some of them, drawn at random. They may be examples too, and may come once for each coder.
            labels: The sample's true labels.
            by: A value for each text, such as its month. The shares are then given for each value.
            sample_by: Those values for the sample. They are needed only if a sampled text occurs under several.
            rest: Whether the sample was drawn only from the texts that were not examples, as after a search.
            weights: A survey weight for each text. The sample must still be drawn without regard to them.
            versus: The value of ``by`` that the others are compared with; by default the first.

        Returns:
            A row for each class, or for each value and class, with the ``share``, its interval from ``low`` to
            ``high``, and the estimated number of ``rows``, or their total weight. A scale adds its ``mean``. ``by``
            adds each share's ``difference``, and any ``mean_difference``, from the group under ``versus``. Each of
            those has columns for its ends, such as ``mean_low`` and ``mean_high``. With ``rest``, ``found`` counts
            the rows that are labelled so, and ``remaining`` is a 95% bound on the others.

        Raises:
            ValueError: If the sample is empty or is not among the texts; if its places among them, or its scores, show
                that it is not random; or for an empty text or label.
        """
        all_texts = _texts_for(self._fitted_state(), texts)
        groups = parse_groups(by, len(all_texts))
        population = counting.Population(all_texts, groups, parse_weights(weights, len(all_texts)), versus)
        return counting.counted({"": self._count(population, sample, labels, sample_by, rest)})[""]

    def _count(
        self,
        population: counting.Population,
        sample: Texts,
        labels: Labels,
        sample_by: Iterable[Hashable] | None,
        rest: bool = False,
        is_verified: bool = False,
        unlabelled: int = 0,
    ) -> counting.Count:
        """The draw may be known, and the sample's last few rows may be ``unlabelled``."""
        cascade = self._cascade()
        state = cascade.state
        population = population._replace(texts=_texts_for(state, population.texts))
        sample_keys = list(map(text_key, _texts_for(state, sample, needs_answers=False)))
        sample_groups = None if population.groups is None else parse_groups(sample_by, len(sample_keys))
        drawn = grouped_sample(sample_keys, sample_groups, population.entries)
        answers = _labels_for(state, labels, len(drawn) - unlabelled)
        labelled = Sample(drawn[: len(answers)], answers, rest, is_verified, drawn[len(answers) :])
        return counting.Count(cascade, population, labelled, self._selections)

    def suggest(self, texts: Texts | None = None, count: int = 10, find: Label | None = None) -> list[Text]:
        """Up to ``count`` texts (10) whose labels would teach the most, best first; by default among ``unlabeled``.

        With ``find``, they are instead the likeliest to have that class or tag. No example is among them. The
        classifier remembers them, so that they do not count in its estimate if they become examples.

        Raises:
            ValueError: If there is no unlabelled text to choose from, or ``find`` is not a class.
        """
        cascade = self._cascade()
        state = cascade.state
        offered = [row.text for row in state.store.rows] if texts is None else _texts_for(state, texts)
        rows = active_learning.unlabelled_rows(state, offered, count)
        if find is None:
            chosen = active_learning.most_useful(cascade, rows, count)
        else:
            chosen = active_learning.likeliest(cascade, rows, count, find)
        self._remember({text_digest(text): Selection(SUGGESTED) for text in chosen})
        return chosen

    def add(self, texts: Texts, labels: Labels) -> "PromptClassifier":
        """Add examples, of old or new classes, and return this classifier. The result equals a fresh fit.

        Only the new texts are encoded, unless they change the models, the views or the classes that those read. Each
        row is a vote on its text's label, unless it comes in a table that was given before.

        Raises:
            ValueError: As for :meth:`fit`. The classifier is then unchanged.
        """
        with self._lock:
            state = self._cascade().state
            held = state.store.rows
            texts = with_llm_answers(texts, state.arguments.llm_column, held)
            examples = parse_texts(texts, state.featurizer.has_pairs if held else None, len(held))
            answers = _labels_for(state, labels, len(examples))
            rows = provenance.with_table(held, rows_of(examples, answers, Origin.ADDED))
            if held:
                self._refit(state, rows)
            else:  # The first texts tell the language, and whether texts are pairs.
                self._fit(rows, declared_classes(rows, state.task.declared), (), None, state.featurizer.checkpoints)
                self._columns = columns_of(examples, answers)
        return self

    def remove(self, texts: Texts | None = None, classes: Sequence[Label] | None = None) -> "PromptClassifier":
        """Remove these texts, and all examples of these classes, and return this classifier.

        The result equals a fresh fit. A declared class stays when its last text goes, unless it is in ``classes``.
        A tag is taken off its examples, which stay.

        Raises:
            ValueError: If a text or a class is not there, or fewer than two classes would remain.
        """
        with self._lock:
            state = self._cascade().state
            gone = _texts_for(state, [] if texts is None else texts, needs_answers=False)
            names = [] if classes is None else np.atleast_1d(classes).tolist()
            self._refit(*without(state, gone, names))
        return self

    def distil(
        self, unlabeled: Texts, folder: str | Path, *, student: str | Path | None = None, onnx: bool = False
    ) -> Distillation:
        """Train a small model to give this classifier's answers, and write it as a standard transformers folder.

        The folder holds no text, and needs nothing of this package. If the call is interrupted, the next one reuses
        what this classifier has read.

        Args:
            unlabeled: Texts like those to be classified; a few thousand if you have them. A tenth are held out.
            folder: A new or empty folder.
            student: A hub name or a folder of an encoder. By default it is a MiniLM that knows the language.
            onnx: Whether to add ONNX files, which needs the ``onnx`` extra. Each is kept if it answers as the student.

        Returns:
            The student's ``agreement`` with this classifier on the held-out texts, overall and ``by_class``, and the
            ``teacher_speed`` and ``student_speed`` in texts a second. ``lengths`` has the characters in the shortest
            and the longest of those texts. It prints as a summary.

        Raises:
            ValueError: For an empty text, fewer than 20 texts, or a student that is not an encoder.
            OSError: If the folder is not empty, or the student cannot be loaded.
        """
        from .distillation.distil import distil  # Training needs slow imports that predicting does not.

        cascade = self._cascade()
        teacher = replace(cascade, settings=cascade.settings.answering_all)
        has_pairs = teacher.state.featurizer.has_pairs
        texts = list(map(text_key, _texts_for(teacher.state, unlabeled, held=0)))
        joined_columns = len(self._columns["text"]) - (1 if has_pairs else 0)
        return distil(teacher, texts, Path(folder), None if student is None else str(student), onnx, joined_columns)

    def save(self, folder: str | Path) -> None:
        """Write the classifier, **training texts included**, to a folder. A crash leaves the old one whole.

        It waits for any other writer of that folder.

        Raises:
            OSError: If the folder cannot be written; or if another writer has changed it since this classifier was
                loaded from it or saved to it, and that change would be lost; or if it holds another classifier, to
                which examples were added that this one lacks.
            ValueError: If a file would be past its stated limit.
        """
        folder = Path(folder)
        with self._lock:
            cascade = self._cascade()
            check_replaceable(folder)
            files = files_for(folder, serialize.content_of(cascade, self._columns))
            with locked(folder, self._sources):
                if folder.resolve() not in self._versions:
                    serialize.check_nothing_added_is_lost(folder, cascade.state.store.rows)
                elif version_of(folder) not in (None, self._versions[folder.resolve()]):
                    raise FileExistsError(
                        f"Another writer has changed {folder} since this classifier was loaded or saved, and saving "
                        "would undo that. Load it again and repeat your change, or save to another folder."
                    )
                write_folder(folder, files, self._sources)
                add_suggested(folder, (digest for digest, own in self._selections.items() if own.is_suggested))
                self._versions = {**self._versions, folder.resolve(): version_of(folder)}

    @classmethod
    def load(
        cls: type[Classifier],
        folder: str | Path,
        *,
        model: str | Path | Sequence[str | Path] | None = None,
        device_map: DeviceMap = None,
        dtype: str | None = None,
    ) -> Classifier:
        """Open a saved folder and load its language model. Nothing in the folder is run.

        Args:
            folder: What :meth:`save` wrote.
            model: Where the same language model is now, if it has moved; for joined models, a list in order.
            device_map: As for the constructor.
            dtype: The precision to run in, as for the constructor. By default it is the one that was saved, but a half
                precision that was only the default follows this device.

        Raises:
            ValueError: If the folder is damaged or newer than this release, or its model has changed.
            OSError: If the folder or the model cannot be found.
        """
        folder = Path(folder)
        version = version_of(folder)
        saved = serialize.load_saved(folder)
        runtime = Runtime(device_map, dtype, follows_device=not saved.setup.arguments.dtype, progress=True)
        moved_to = [] if model is None else list(map(str, parse_models(model)))
        state = serialize.with_models(saved, folder, moved_to, runtime)
        arguments: dict[str, Any] = state.arguments.parameters | {"dtype": dtype or state.arguments.dtype}
        classifier = cls(
            **arguments,
            **saved.decision_settings._asdict(),
            early=saved.early,
            llm_share=saved.llm_share,
            device_map=device_map,
        )
        classifier.state_ = state
        classifier._runtime = runtime
        classifier._columns = saved.columns
        classifier._adopt_folder(folder, version, state.store.rows)
        classifier._remember({}, [folder / INDEX])
        return classifier

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle, as joblib makes, leaves the models behind, and checks them when it needs them."""
        state = {name: value for name, value in super().__getstate__().items() if name != "_writer_lock"}
        return {**state, "_models_are_checked": False} if "state_" in state else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        return tags


def _texts_for(
    state: FittedState, texts: Texts, held: int | None = None, may_be_empty: bool = False, needs_answers: bool = True
) -> list[Text]:
    """Texts of the kind that the examples are."""
    texts = with_llm_answers(texts, state.arguments.llm_column, state.store.rows, needs_answers)
    return parse_texts(texts, state.featurizer.has_pairs, held, may_be_empty)


def _queries(cascade: Cascade, texts: Texts) -> list[Text]:
    return _texts_for(cascade.state, texts, may_be_empty=True)


def _collected(cascade: Cascade, texts: Texts) -> Collected:
    return cascade.collect(list(map(text_key, _queries(cascade, texts))))


def _predictions(cascade: Cascade, texts: Texts, explain: WhichToExplain, top: int | None = 3) -> list[Prediction]:
    queries = _queries(cascade, texts)
    return predictions(cascade.state, queries, cascade.run(list(map(text_key, queries))), explain, top)


def _labels_for(state: FittedState, labels: Labels, count: int, known: bool = True) -> list[Any]:
    """Labels of the kind that the examples have. With ``known``, they must also be of the classes' type."""
    task = state.task
    tags = task.kind.is_multilabel if state.arguments.tags or state.store.labelled.rows else None
    columns = [task.classes[index] for index in task.array_order]
    return parse_targets(labels, count, task.classes if known else (), tags, columns)
