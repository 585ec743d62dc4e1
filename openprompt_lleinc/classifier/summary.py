"""What the commands need to know of a fitted classifier."""

from ..tables.values import Text
from .snapshot import Snapshot

_FEW_EXAMPLES = 16


class Summary:
    """Each fact is worked out when it is asked for, since some need the models or further fits."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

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
    def lacks_descriptions(self) -> bool:
        """Whether no class is described, while the examples are still so few that descriptions count."""
        task = self._snapshot.task
        is_described = any(task.declared.values()) or task.label_words is not None
        return not is_described and float(self._snapshot.head.labelled.sizes.median()) <= _FEW_EXAMPLES

    @property
    def separator(self) -> str | None:
        """What parted the tags in the training table's cells."""
        return next(iter(self._snapshot.columns.get("separator", [])), None)

    @property
    def has_early_stages(self) -> bool:
        return bool(self._snapshot.early_stages)

    @property
    def reads_windows(self) -> bool:
        return self._snapshot.featurizer.windows.most > 1
