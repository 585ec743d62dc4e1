"""``PromptClassifier``."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..core.unlabelled import NONE_GUESSED
from ..messages import note, refuse_unknown
from ..tables.values import Text, label_key, text_key
from . import prompts, storage, suggestions
from .corpus import Corpus, Row, distinct
from .fitted import METHODS, Explanation, Fitted, classes_of
from .inputs import column_names, read_labels, read_texts
from .reader import Reader
from .reopening import relocated, reopen
from .setups import choose
from .stages import Answers, Stage, answer, early_stages
from .storage import Saved

UNSURE = "unsure"


class PromptClassifier(ClassifierMixin, BaseEstimator):
    """Classifies texts, or pairs of texts, from a few examples of each class, with a frozen language model.

    Texts may be a list, an array, or a pandas or ``datasets`` column. Pairs are tuples, or two columns. The arguments
    are checked by :meth:`fit`. Until then, every other method raises ``NotFittedError``.

    Args:
        model: A hub name or a folder of a masked, causal or encoder-decoder model or of a sentence encoder; or a
            list of them, to be joined. By default the preset chooses.
        templates: Such as ``["{text} It was {mask}."]``, with ``{text_b}`` for pairs, or in OpenPrompt's syntax
            without Python. By default they follow the model's kind and the examples' language.
        label_words: A word or a list of words for some or all labels. Other classes use their names, if all are
            readable. ``False`` uses no label words.
        method: ``"lleinc"`` (the default), or ``"proto"`` for ProtoVerb, which cannot explain.
        preset: In place of ``model``: ``"fast"``, ``"balanced"`` or ``"best"`` (the default), each for English or
            Chinese examples.
        threshold: Below this confidence, :meth:`predict` answers ``"unsure"``; by default it never does. It may be
            changed after fitting.
        early: Whether a text is answered as soon as the models and templates that have read it are sure, as it is
            by default. ``False`` has all of them read every text. It may be changed after fitting.
        max_length: The most tokens in a prompt, 256 by default. Only the text is shortened, from its end.
        dtype: ``"float32"``, ``"bfloat16"``, ``"float16"``, or ``"auto"`` for the model's own. By default
            ``"auto"`` on a CUDA GPU and float32 elsewhere.
        device_map: As for transformers and Accelerate, for a model larger than one device. By default the whole
            model goes to the GPU or to Apple silicon, if there is one.
        cache: A folder in which to keep hidden states, so that other fits and processes reuse them. None by default.
        progress: Whether to show a progress bar once the work has taken a second.

    Attributes:
        classes_: (classes,), the sorted labels, in the order of ``predict_proba``'s columns.
        estimate_: The leave-one-out accuracy, ``overall`` and ``by_class``, each with ``examples``, ``accuracy``
            and a 95% ``interval``. The last two are ``None`` where the examples are too few. It prints as a summary.
    """

    _open_reader: Reader | None = None
    _early_stages: list[Stage] | None = None  # fitted when first needed

    def __init__(
        self,
        model: str | Path | Sequence[str | Path] | None = None,
        templates: Sequence[str] | None = None,
        label_words: Mapping[Any, str | Sequence[str]] | bool | None = None,
        method: str = "lleinc",
        *,
        preset: str | None = None,
        threshold: float | None = None,
        early: bool = True,
        max_length: int = 256,
        dtype: str | None = None,
        device_map: Any = None,
        cache: str | Path | None = None,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.templates = templates
        self.label_words = label_words
        self.method = method
        self.preset = preset
        self.threshold = threshold
        self.early = early
        self.max_length = max_length
        self.dtype = dtype
        self.device_map = device_map
        self.cache = cache
        self.progress = progress

    def fit(self, texts: Any, labels: Any, unlabeled: Any = None) -> "PromptClassifier":
        """Encode the examples and fit, without a gradient step on the model.

        Args:
            texts: The examples.
            labels: One string, number or boolean for each. Spellings that differ in case or spacing are merged.
            unlabeled: Further texts of the same kind, in any mix of classes. The surest of them join the examples
                with guessed labels, and all are kept for :meth:`suggest`.

        Returns:
            This classifier.

        Raises:
            ValueError: For an empty text or label (with its index), a single class, an invalid argument, or input
                past a stated limit.
            OSError: If the model cannot be loaded.
        """
        return self._fit(texts, labels, unlabeled, earlier=None)

    def _fit(self, texts: Any, labels: Any, unlabeled: Any, earlier: Saved | None) -> "PromptClassifier":
        """:meth:`fit`, with the states of an earlier fit wherever they still hold."""
        examples = read_texts(texts, held=0)
        rows = list(map(Row, examples, read_labels(labels, len(examples))))
        classes, _ = classes_of(rows)
        if unlabeled is not None:
            further = read_texts(unlabeled, pairs=not isinstance(examples[0], str), held=len(rows))
            rows += [Row(text, None) for text in further]
        refuse_unknown([self.method], METHODS, "the methods")
        prompts.note_unused_words(classes, self.label_words)
        self._check_threshold(classes)
        reader = Reader(*choose(self, examples), self.cache)
        usable = (
            earlier and earlier.setup == reader.setup and reader.agrees(earlier.corpus.texts, earlier.corpus.states)
        )
        columns = {"text": column_names(texts), "label": column_names(labels)}
        known = earlier.corpus if earlier and usable else Corpus()
        return self._refit(
            Saved(reader.setup, self.method, copy.deepcopy(self.label_words), known, columns), reader, rows
        )

    def _refit(self, saved: Saved, reader: Reader, rows: list[Row]) -> "PromptClassifier":
        """Fit on these rows. Nothing changes unless all of it succeeds."""
        words = prompts.label_words(classes_of(rows)[0], saved.label_words)
        corpus = saved.corpus.with_rows(distinct(rows), lambda texts: reader.states(texts, self.progress))
        self._become(replace(saved, corpus=corpus, words=words), reader)
        if saved.adaptive and len(corpus.rows) > len(self._fitted.rows) and not self._fitted.guessed:
            note(NONE_GUESSED)
        return self

    def _become(self, saved: Saved, reader: Reader) -> "PromptClassifier":
        fitted = Fitted(saved.corpus, reader, saved.method, saved.words, saved.adaptive)
        self._saved, self._fitted, self._open_reader = replace(saved, word_scores=fitted.word_scores), fitted, reader
        self.classes_, self.estimate_ = np.array(fitted.classes), fitted.estimate()
        self._early_stages = None
        return self

    def _require_fitted(self) -> None:
        check_is_fitted(self, "classes_", msg="This %(name)s is not fitted. Call fit(texts, labels) first.")

    @property
    def _reader(self) -> Reader:
        self._require_fitted()
        if self._open_reader is None:
            self._open_reader = reopen(self._saved, self.cache, self.device_map)
        return self._open_reader

    @property
    def _pairs(self) -> bool:
        self._require_fitted()
        return not isinstance(self._fitted.rows[0].text, str)

    def _read(self, texts: Any) -> list[Text]:
        return read_texts(texts, self._pairs)

    def _answers(self, texts: list[Text]) -> Iterator[Answers]:
        reader = self._reader
        self._check_threshold(self._fitted.classes)
        if self.early and self._early_stages is None:
            self._early_stages = early_stages(self._saved, reader, self._fitted)
        stages = self._early_stages if self.early and self._early_stages else []
        return answer([*stages, Stage(self._fitted)], reader, texts, self.threshold or 0, self.progress)

    def predict_proba(self, texts: Any) -> NDArray[np.float64]:
        """(texts, classes) probabilities in the order of ``classes_``, calibrated on the held-out examples.

        Raises:
            ValueError: For an empty text (with its index), or pairs where the examples were single or the reverse.
        """
        texts = self._read(texts)
        probabilities = np.zeros((len(texts), len(self.classes_)))
        for some in self._answers(texts):
            probabilities[some.positions] = some.logits.exp().numpy()
        return probabilities

    def predict(self, texts: Any) -> NDArray[Any]:
        """(texts,), the most probable labels, or ``"unsure"`` below the threshold. Raises as :meth:`predict_proba`."""
        probabilities = self.predict_proba(texts)
        return self._with_threshold(self.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1))

    def _with_threshold(self, labels: Any, confidences: Any) -> NDArray[Any]:
        unsure, labels = self._is_unsure(confidences), np.asarray(labels)
        return labels if self.threshold is None else np.where(unsure, UNSURE, labels.astype(object))

    def _is_unsure(self, confidences: Any) -> NDArray[np.bool_]:
        self._check_threshold(self._fitted.classes)
        return np.asarray(confidences) < (self.threshold or 0)

    def _check_threshold(self, classes: list[Any]) -> None:
        if self.threshold is not None and not (isinstance(self.threshold, Real) and 0 <= self.threshold <= 1):
            raise ValueError(f"threshold must be between 0 and 1, or None, not {self.threshold!r}.")
        if self.threshold is not None and UNSURE in classes:
            raise ValueError(f"With a threshold, no class may be called {UNSURE!r}. Rename that class.")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of :meth:`predict` on texts ``X`` with labels ``y``, in which "unsure" counts as wrong.

        Raises:
            ValueError: For an empty text or label, or if their numbers differ.
        """
        answers = self.predict(X)
        truth = read_labels(y, len(answers), self._fitted.classes)
        return float(
            np.average([answer == label for answer, label in zip(answers.tolist(), truth)], weights=sample_weight)
        )

    def explain(self, texts: Any, top: int | None = 3) -> list[Explanation]:
        """For each text, the ``top`` examples (3; ``None`` for all) that carried its prediction, and their shares.

        Returns:
            Objects with ``text``, ``prediction``, ``confidence``, ``score``, ``examples`` (each with ``text``,
            ``label``, ``share`` and ``guessed``), ``other_examples``, ``label_words`` and ``early``. The
            shares are exact, and sum to 1.

        Raises:
            ValueError: If the method is ``"proto"``.
        """
        texts, found = self._read(texts), dict[int, Explanation]()
        for positions, fitted, features, _ in self._answers(texts):
            found.update(zip(positions, fitted.explain([texts[position] for position in positions], features, top)))
        return [found[position] for position in range(len(texts))]

    def audit(self) -> pd.DataFrame:
        """Every example, judged without itself, with the most probably mislabelled first.

        Returns:
            The columns ``text``, ``label``, ``label_probability``, ``rival`` (the likeliest other class),
            ``rival_probability`` and ``suspect`` (whether the rival wins).

        Raises:
            ValueError: If most classes have fewer than four examples.
        """
        self._require_fitted()
        return self._fitted.audit()

    def suggest(self, texts: Any = None, count: int = 10) -> list[Text]:
        """Up to ``count`` texts (10) whose labels would teach the most, best first; by default among ``unlabeled``.

        Raises:
            ValueError: If there is no unlabelled text to choose from.
        """
        reader, corpus = self._reader, self._saved.corpus
        offered = corpus.texts if texts is None else self._read(texts)
        return suggestions.suggest(self._fitted, corpus, reader, offered, count, self.progress)

    def add(self, texts: Any, labels: Any) -> "PromptClassifier":
        """Add examples, of old or new classes. Only new texts are encoded, and the result equals a fresh fit.

        Returns:
            This classifier.

        Raises:
            ValueError: As for :meth:`fit`. The classifier is then unchanged.
        """
        examples = read_texts(texts, self._pairs, len(self._saved.corpus.rows))
        rows = list(map(Row, examples, read_labels(labels, len(examples), self._fitted.classes)))
        return self._refit(self._saved, self._reader, self._saved.corpus.rows + rows)

    def remove(self, texts: Any = None, classes: Sequence[Any] | None = None) -> "PromptClassifier":
        """Remove these texts, and all examples of these classes. Nothing is encoded.

        Returns:
            This classifier.

        Raises:
            ValueError: If a text or a class is not there, or fewer than two classes would remain.
        """
        gone = {text_key(text): text for text in self._read([] if texts is None else texts)}
        rows = self._saved.corpus.rows
        if unknown := gone.keys() - {text_key(row.text) for row in rows}:
            raise ValueError(f"{gone[unknown.pop()]!r:.60} is not among the examples.")
        names = list(map(label_key, [] if classes is None else np.atleast_1d(classes).tolist()))
        refuse_unknown(names, [label_key(label) for label in self._fitted.classes], "the classes")
        kept = [
            row
            for row in rows
            if text_key(row.text) not in gone and (row.label is None or label_key(row.label) not in names)
        ]
        return self._refit(self._saved, self._reader, kept)

    def save(self, folder: str | Path) -> None:
        """Write the classifier, **training texts included**, to a folder. A crash leaves the old one whole.

        Raises:
            OSError: If the folder cannot be written.
            ValueError: If a file would be past its stated limit.
        """
        self._require_fitted()
        self._check_threshold(self._fitted.classes)
        storage.write(Path(folder), self._saved, {"threshold": self.threshold, "early": bool(self.early)})

    @classmethod
    def load(
        cls, folder: str | Path, *, model: str | Path | Sequence[str | Path] | None = None, device_map: Any = None
    ) -> "PromptClassifier":
        """Open a saved folder and load its language model. Nothing in the folder is run.

        Args:
            folder: What :meth:`save` wrote.
            model: Where the same language model is now, if it has moved; for joined models, a list in order.
            device_map: As for the constructor.

        Raises:
            ValueError: If the folder is damaged or newer than this release, or its model has changed.
            OSError: If the folder or the model cannot be found.
        """
        saved, answering = storage.read(Path(folder))
        saved = saved if model is None else relocated(saved, model, device_map)
        arguments = {"label_words": saved.label_words, "method": saved.method, **saved.setup.arguments(), **answering}
        return cls(**arguments, device_map=device_map)._become(saved, reopen(saved, None, device_map))

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle, as joblib makes, leaves the language model behind and loads it when needed."""
        return {**super().__getstate__(), "_open_reader": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        return tags
