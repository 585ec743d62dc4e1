"""A trial in which only the verbalizer learns, so that each text goes through the model once."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from openprompt.data_utils import InputExample
from openprompt.prompts import ManualVerbalizer

from ..compat.adamw import AdamW
from ..features import LanguageModel, States
from ..files import replacing, write_text
from ..verbalizers.ensemble import EnsembleVerbalizer, teach
from ..verbalizers.head_verbalizer import HeadVerbalizer
from ..verbalizers.inference import logits_of, outputs_for, tokens_read, views_read
from .data import draw_unlabelled, unlabelled_pool
from .metrics import measure
from .prompting import build_verbalizer
from .resources import Resources


def is_frozen(config: Any) -> bool:
    """Whether neither the model nor the template is tuned."""
    if config.learning_setting == "zero_shot" or (config.train.num_epochs == 0 and not config.train.num_training_steps):
        return True
    searches = config.classification.auto_t or config.classification.auto_v
    return config.plm.optimize.freeze_para and not config[config.template].get("optimize") and not searches


def fit_frozen(config: Any, resources: Resources, train: list[InputExample], seed: int) -> Any:
    model = resources.model(config)
    verbalizer = build_verbalizer(config, model, resources.data(config), train)
    check_can_use(config, model, verbalizer)
    if train:
        states, pool = (
            resources.states(config, train, views_read(verbalizer)),
            unlabelled_pool(config, resources.data(config)),
        )
        positions = draw_unlabelled(config, pool, train, seed)
        unlabelled = resources.states(config, pool, views_read(verbalizer)).select(positions) if positions else None
        teach(verbalizer, states, unlabelled)
        parameters = [parameter for parameter in verbalizer.parameters() if parameter.requires_grad]
        if parameters and (optimize := config[config.verbalizer].get("optimize")):
            _descend(config, verbalizer, states, AdamW(parameters, lr=optimize.lr))
            teach(verbalizer, states, unlabelled)  # The steps have changed an ensemble's scales.
    elif not hasattr(verbalizer, "_label_words") and not isinstance(verbalizer, EnsembleVerbalizer):
        raise ValueError(f"{config.verbalizer} needs examples. For zero_shot, use manual_verbalizer.")
    return verbalizer


def check_can_use(config: Any, model: LanguageModel, verbalizer: Any) -> None:
    """Refuse label words that would be noise, and templates or rows that the verbalizer would pass over."""
    # A tuned model's random head may yet learn something.
    if model.lacks_head and is_frozen(config) and ((tokens := tokens_read(verbalizer)) is None or len(tokens)):
        raise ValueError(
            f"{config.plm.model_path} has no vocabulary head, so it cannot score label words. Use a method without "
            "them, such as lleinc-views."
        )
    members = verbalizer.verbalizers if isinstance(verbalizer, EnsembleVerbalizer) else [verbalizer]
    ours = [isinstance(member, HeadVerbalizer) for member in members]
    if config.dataset.unlabeled and not any(ours):
        raise ValueError(f"{config.verbalizer} cannot learn from dataset.unlabeled. Use lleinc_verbalizer.")
    if config.dataset.join_templates and not all(
        own or type(member) is ManualVerbalizer for own, member in zip(ours, members)
    ):
        raise ValueError(
            f"{config.verbalizer} reads one template. Turn dataset.join_templates off, or use lleinc_verbalizer."
        )


def _descend(config: Any, verbalizer: Any, states: States, optimizer: AdamW) -> None:
    for _ in range(config.train.num_epochs):
        for indices in torch.randperm(len(states.rows)).split(config.train.batch_size):
            batch = states.select(indices.tolist())
            logits = verbalizer.process_outputs(outputs_for(verbalizer, batch), batch={})
            torch.nn.functional.cross_entropy(logits, batch.labels.to(logits.device)).backward()
            optimizer.step()
            optimizer.zero_grad()


def run_frozen(
    config: Any, resources: Resources, train: list[InputExample], seed: int, folder: Path | None, test_only: bool
) -> dict[str, float]:
    """Fit, or load the fit that an earlier run left in ``folder``, and measure on the test split."""
    data = resources.data(config)
    checkpoint = folder and folder / "checkpoints" / "verbalizer.pt"
    if test_only and checkpoint and train:
        verbalizer = _restored(config, resources, train, checkpoint)
    else:
        verbalizer = fit_frozen(config, resources, train, seed)
        if checkpoint and train and not config.train.clean:
            with replacing(checkpoint) as draft:
                torch.save(verbalizer.state_dict(), draft)
    return score(config, data.classes, verbalizer, resources.states(config, data.test, views_read(verbalizer)), folder)


def _restored(config: Any, resources: Resources, train: list[InputExample], checkpoint: Path) -> Any:
    require_checkpoint(checkpoint)
    verbalizer = build_verbalizer(config, resources.model(config), resources.data(config), train)
    verbalizer.load_state_dict(torch.load(checkpoint, weights_only=True))
    ours = [member for member in verbalizer.modules() if isinstance(member, HeadVerbalizer)]
    if not all(member.agrees(resources.states(config, train, views_read(verbalizer))) for member in ours):
        raise ValueError(f"The model {config.plm.model_path} has changed since {checkpoint} was saved. Run again.")
    return verbalizer


def score(config: Any, classes: list[str], verbalizer: Any, test: States, folder: Path | None) -> dict[str, float]:
    predictions, labels = logits_of(verbalizer, test).argmax(dim=1).tolist(), test.labels.tolist()
    if folder and not config.train.clean:
        for name, values in (("preds", predictions), ("labels", labels)):
            write_text(folder / f"test_{name}.txt", "".join(f"{value}\n" for value in values))
    return measure(config, classes, predictions, labels)


def require_checkpoint(path: Path) -> None:
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no checkpoint {path} to test. Run with the same config first, with train.clean off."
        )
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is cut short or damaged. Restore it, or run again.")
