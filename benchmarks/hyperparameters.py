"""Fits the head's hyperparameters to episodes on stored features, by gradient descent through fit_head."""

import json
import math
import random
from dataclasses import asdict, replace

import torch
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS, HYPERPARAMETERS_FILE

from .data import SETTINGS
from .episodes import StoredTask, log_loss, stored_files
from .harness import benchmark

# These set a policy, or act through a threshold, so the log-loss has no gradient for them.
UNFITTED = ("tag_caution", "novelty_", "pseudo_label_")
MOST_EXAMPLES = 650  # Larger episodes are slow, and the hyperparameters matter least there.
# How much the loss under the task's own class prior counts. Only a random sample shows that prior.
RANDOM_PRIOR_WEIGHT = 0.6
CHOSEN_PRIOR_WEIGHT = 0.1
FITTED_SETTINGS = [setting for setting in SETTINGS.values() if setting.class_mix is None]


def random_episode(tasks, generator):
    while True:
        task = generator.choice(tasks)
        setting = generator.choice(FITTED_SETTINGS)
        rows = task.draw(setting, generator.randrange(10**6))
        if rows is not None and len(rows) <= MOST_EXAMPLES:
            return task, setting, rows


def episode_loss(task, setting, rows, hyperparameters):
    """The log-loss over that of knowing nothing, both for even classes and under the task's own class prior."""
    head = task.fit(rows, hyperparameters)
    logits = head.logits(task.test_features)
    under_prior = log_loss(task, head.decision().choose(logits).probabilities, task.test_weights)
    if task.kind.is_multilabel:
        return under_prior / torch.distributions.Bernoulli(task.class_prior).entropy().mean()
    even_weights = task.test_weights / (task.test_targets @ task.class_prior)
    even = log_loss(task, logits.softmax(dim=1), even_weights / even_weights.sum())
    prior_weight = RANDOM_PRIOR_WEIGHT if setting.random else CHOSEN_PRIOR_WEIGHT
    return ((1 - prior_weight) * even + prior_weight * under_prior) / math.log(len(task.classes))


def starting_values(tasks, afresh):
    """The present values or, if ``afresh``, ones that owe nothing to any task. A dot marks a zero-shot weight."""
    values = {name: value for name, value in asdict(HYPERPARAMETERS).items() if not name.startswith(UNFITTED)}
    new_kinds = {kind: 1.0 for task in tasks for kind in task.settings.score_kinds if kind}
    zero_shot_weights = new_kinds | values.pop("zero_shot_weights")
    values |= {f".{kind}": weight for kind, weight in zero_shot_weights.items()}
    return dict.fromkeys(values, 0.5) if afresh else values


def hyperparameters_of(logarithms):
    """Every fitted hyperparameter is positive."""
    values = {name: logarithm.exp() for name, logarithm in logarithms.items()}
    zero_shot_weights = {name[1:]: values.pop(name) for name in logarithms if name.startswith(".")}
    return replace(HYPERPARAMETERS, zero_shot_weights=zero_shot_weights, **values)


def descend(args, tasks):
    start = starting_values(tasks, afresh=bool(args.leave_out))
    logarithms = {
        name: torch.tensor(value, dtype=torch.float64).log().requires_grad_() for name, value in start.items()
    }
    fitted = [logarithms[name] for name in logarithms if not args.only or name.lstrip(".") in args.only]
    optimizer = torch.optim.Adam(fitted, args.rate, betas=(0.8, 0.98))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, args.steps)
    generator = random.Random(0)
    for _ in range(args.steps):
        for logarithm in logarithms.values():
            logarithm.grad = None
        for _ in range(args.batch_size):
            episode_loss(*random_episode(tasks, generator), hyperparameters_of(logarithms)).backward()
        torch.nn.utils.clip_grad_norm_(logarithms.values(), 0.5 * args.batch_size)
        optimizer.step()
        schedule.step()
    return hyperparameters_of({name: logarithm.detach() for name, logarithm in logarithms.items()})


@benchmark("stored", only=None, leave_out=[], steps=200, batch_size=12, rate=0.05, out=HYPERPARAMETERS_FILE)
def fit(args):
    """Fits the hyperparameters, and by default writes them over the package's own.

    For a new backbone, store its features and run this again. A new kind of zero-shot score gets a weight of its own.
    """
    tasks = [StoredTask.load(path) for path in stored_files(args.stored) if path.stem not in args.leave_out]
    text = json.dumps(asdict(descend(args, tasks)), indent=1, default=lambda number: float(f"{float(number):.3g}"))
    args.out.write_text(text + "\n", "utf-8")
    print(text)
