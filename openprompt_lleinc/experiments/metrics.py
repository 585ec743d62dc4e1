"""OpenPrompt's metrics, and the binary F1 that GLUE reports."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence

from openprompt.data_utils import InputExample
from openprompt.utils.metrics import classification_metrics
from sklearn.metrics import f1_score
from torch import Tensor
from yacs.config import CfgNode

Answerer = Callable[[list[InputExample]], Tensor]
"""A trained method, which gives the (rows, classes) logits of any examples."""


def measure(config: CfgNode, classes: Sequence[str], predictions: list[int], labels: list[int]) -> dict[str, float]:
    """The config's metrics in its order. ``f1`` is that of the second class."""
    names = defaultdict(lambda: "?", enumerate(classes))
    separator = config.dataset.label_path_sep or "-"

    def value(metric: str) -> float:
        if metric == "f1":
            return f1_score(labels, predictions, labels=[1], average="macro", zero_division=0)
        return classification_metrics(predictions, labels, metric, names, separator)

    return OrderedDict((metric, float(value(metric))) for metric in config.classification.metric)
