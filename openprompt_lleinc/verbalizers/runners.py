"""Our verbalizers under OpenPrompt's stock runners. With any other verbalizer the runners are unchanged.

Left alone, the runners would show a verbalizer the validation split, never refresh its states after tuning,
and overwrite prototypes trained ``post`` with an earlier checkpoint.
"""

from typing import Any

import torch
from openprompt import PromptForClassification
from openprompt.protoverb_trainer import ProtoVerbClassificationRunner
from openprompt.trainer import ClassificationRunner
from openprompt.utils.logging import logger

from ..compat.patching import around
from ..encoding.templates import check_template
from .base import LearningVerbalizer
from .inference import forward_trimmed, read_loader, views_read


def install() -> None:
    for runner in (ClassificationRunner, ProtoVerbClassificationRunner):
        for name, replacement in (("fit", _fit), ("training_epoch", _train), ("inference_epoch", _infer)):
            around(runner, name)(_for_our_verbalizers(replacement))
    around(ClassificationRunner, "on_fit_start")(_for_our_verbalizers(_start))
    around(PromptForClassification, "forward")(_forward)


def _forward(stock: Any, model: Any, batch: Any) -> Any:
    """The stock method shows a verbalizer only the masks, which is not enough for a mean over the tokens."""
    if isinstance(model.verbalizer, LearningVerbalizer):  # a hand-written loop may never call fit
        check_template(model.template, causal="input_ids_len" in batch)  # only a causal wrapper adds that
    return forward_trimmed(model, batch) if views_read(model.verbalizer) else stock(model, batch)


def _for_our_verbalizers(replacement: Any) -> Any:
    def choose(stock: Any, runner: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(getattr(runner.inner_model, "verbalizer", None), LearningVerbalizer):
            return replacement(stock, runner, *args, **kwargs)
        return stock(runner, *args, **kwargs)

    return choose


def _learn(runner: Any) -> None:
    runner.inner_model.verbalizer.fit(runner.inner_model, runner.train_dataloader)


def _fit(stock: Any, runner: Any, ckpt: str | None = None) -> Any:
    runner.set_stop_criterion()
    runner.configure_optimizers()
    if not _tunes_anything(runner):
        _learn(runner)
        if runner.valid_dataloader is not None:
            runner.best_score = runner.inference_epoch("validation")
        runner.save_checkpoint("best", save_state=False, extra={"validation_metric": runner.best_score})
        return runner.best_score
    if not isinstance(runner, ProtoVerbClassificationRunner):
        return stock(runner, ckpt)
    if runner.config.train.setdefault("train_verblizer", "pre") != "post":
        return stock(runner, ckpt)

    verbalizer = runner.inner_model.verbalizer
    with verbalizer.waiting():
        score = stock(runner, ckpt)
    if not runner.clean and runner.load_checkpoint("best", load_state=False):
        verbalizer.train_proto(runner.inner_model, runner.train_dataloader)
        runner.save_checkpoint("best", save_state=False, extra={"validation_metric": score})
    return score


def _tunes_anything(runner: Any) -> bool:
    optimizers = [optimizer for optimizer in runner.optimizers if isinstance(optimizer, torch.optim.Optimizer)]
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    trainable = any(parameter.requires_grad for group in groups for parameter in group["params"])
    return runner.num_epochs > 0 and (trainable or hasattr(runner.inner_model.template, "optimize"))


def _start(stock: Any, runner: Any) -> None:
    stock(runner)
    _learn(runner)


def _train(stock: Any, runner: Any, epoch: int) -> Any:
    outcome = stock(runner, epoch)
    verbalizer = runner.inner_model.verbalizer
    # The states collected during the epoch come from older weights, with dropout.
    if not verbalizer.is_waiting and not getattr(verbalizer, "pinned", False):
        _learn(runner)
    return outcome


def _infer(stock: Any, runner: Any, split: str) -> Any:
    stock_steps = (ClassificationRunner.inference_step, ProtoVerbClassificationRunner.inference_step)
    return infer_fast(runner, split) if type(runner).inference_step in stock_steps else stock(runner, split)


def infer_fast(runner: Any, split: str) -> Any:
    """A runner's ``inference_epoch``, through the fast encoder. Returns the first metric."""
    runner.model.eval()
    states = read_loader(runner.model, runner.valid_dataloader if split == "validation" else runner.test_dataloader)
    predictions = states.logits(runner.inner_model.verbalizer).argmax(dim=1)
    metrics = runner.inference_epoch_end(split, [(predictions.tolist(), states.labels.tolist())])
    logger.info("%s Performance: %s", split, dict(metrics))
    for name, value in metrics.items():
        runner.log(f"{split}/{name}", value, runner.cur_epoch)
    return next(iter(metrics.values()))
