"""What the commands need to know of a fitted classifier."""

from ..core.store import Origin
from ..tables.values import Label, Text, labels_in
from .decision_settings import DecisionSettings
from .finding import Progress
from .learning import Learning, learning
from .snapshot import Snapshot


class Summary:
    """Each fact is worked out when it is asked for, since some need the models or further fits."""

    def __init__(self, snapshot: Snapshot, settings: DecisionSettings) -> None:
        self._snapshot = snapshot
        self._settings = settings

    @property
    def classes(self) -> list[Label]:
        """In the order that tables show them."""
        return self._snapshot.task.table_classes

    @property
    def learning(self) -> Learning:
        return learning(self._snapshot, self._settings)

    def progress(self, wanted: Label) -> Progress:
        """How the search for a class has gone, by the order in which the examples came."""
        task = self._snapshot.task
        label = task.classes[task.column_of(wanted)]
        examples = self._snapshot.store.labelled.rows
        found = sum(label in labels_in(row.label) for row in examples)
        is_found = [label in labels_in(row.label) for row in examples if row.origin is Origin.ADDED]
        return Progress(label, found, len(examples), is_found)

    @property
    def models(self) -> str:
        return self._snapshot.featurizer.names

    @property
    def examples(self) -> list[Text]:
        return [row.text for row in self._snapshot.store.labelled.rows]

    @property
    def guessed(self) -> int:
        """How many unlabelled texts have joined the examples."""
        return len(self._snapshot.head.guesses)

    @property
    def has_tags(self) -> bool:
        return self._snapshot.task.has_tags

    @property
    def separator(self) -> str | None:
        """What parted the tags in the training table's cells."""
        return next(iter(self._snapshot.columns.get("separator", [])), None)

    @property
    def has_early_stages(self) -> bool:
        return any(stage.may_answer for stage in self._snapshot.early_stages)

    @property
    def reads_windows(self) -> bool:
        return self._snapshot.featurizer.windows.most > 1
