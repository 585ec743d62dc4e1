"""The released formats before today's, each of which is converted to the next."""

import math
from typing import Any

import torch
from torch import Tensor

from ..featurizers.presets import DEFAULT_LENGTH, DEFAULT_WINDOWS
from ..featurizers.prompted import KINDS
from ..head.decision import DEFAULT_BALANCE
from ..head.head import prefixed, section
from .index import FORMAT, Index

Tensors = dict[str, Tensor]
_SCALER = ("centres", "scales", "lengths")
# Format 3's exponential kernel was (e^cosine - 1) / (e - 1), and today's at a curvature of 1 lacks that divisor.
_KERNEL_DIVISOR = math.e - 1
_LINEAR_PENALTY = 1.0
_EXPONENTIAL_PENALTY = 0.1
_NOVELTY_PENALTY = 0.1


def current_index(index: Index) -> Index:
    """An index of any released format, with the keys of today's."""
    converters = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3, 4: _from_format_4}
    while index["format"] != FORMAT:
        index = converters[index["format"]](index) | {"format": index["format"] + 1}
    return index


def _from_format_1(index: Index) -> Index:
    """It has one model in float32, and no early answers."""
    models = [{"dtype": "float32", **model} for model in index["models"]]
    return index | {"models": models, "recipe": index["recipe"] | {"early": False}}


def _from_format_2(index: Index) -> Index:
    """It stores no head, and reads a text in one window. A sentence encoder gives its token mean."""
    later_settings: Index = {
        "question": None,
        "max_novelty": None,
        "precision": None,
        "declared": [],
        "choice": {},
        "matrix": [],
        "max_windows": 1,
    }
    later_entries: Index = {
        "wording": {"question": "", "options": "", "answers": []},
        "stages": [],
        "labels": None,
        "task": None,
    }
    return index | later_entries | {"recipe": index["recipe"] | later_settings}


def _from_format_3(index: Index) -> Index:
    """It records neither which examples were added nor, once it has texts, the arguments that chose its models."""
    origins = {"labelled": "unknown", "unlabelled": "unlabelled"}
    rows = [row | {"origin": origins[row["origin"]]} for row in index["rows"]]
    settings = index["recipe"] | {
        "choice": _choice(index),
        "tag_columns": index["recipe"]["matrix"],
        "tags": False,
        "class_mix": None,
        "balance": DEFAULT_BALANCE,
    }
    stages = [stage | {"search_novelty": 1.0} for stage in index["stages"]]  # A text of one window was read whole.
    preambles = ["" for _ in index["models"]]  # A chat model was read where its turn starts.
    return index | {"rows": rows, "settings": settings, "stages": stages, "preambles": preambles}


def _choice(index: Index) -> dict[str, Any]:
    """The arguments that choose these models again. What looks like a default is left to suit any other model."""
    settings = index["recipe"]
    if settings["choice"]:  # A max_length that was given alone meant one window.
        is_one_window = settings["choice"].get("max_length") and not settings["choice"].get("max_windows")
        return settings["choice"] | ({"max_windows": 1} if is_one_window else {})
    choice: dict[str, Any] = {
        "templates": _given_templates(index),
        "dtype": None,
        "max_length": None,
        "max_windows": None,
    }
    if (settings["max_length"], settings["max_windows"]) != (DEFAULT_LENGTH, DEFAULT_WINDOWS):
        choice |= {"max_length": settings["max_length"], "max_windows": settings["max_windows"]}
    dtypes = {model["dtype"] for model in index["models"]}
    if dtypes != {"float32"}:
        choice["dtype"] = dtypes.pop() if len(dtypes) == 1 else "auto"
    return choice


def _given_templates(index: Index) -> list[str] | None:
    """The first model's templates that are not the defaults of any kind of model."""
    has_question = bool(index["recipe"]["question"])
    defaults = [
        kind.default_templates(language, pairs, has_question) for kind in KINDS for language, pairs in kind.TEMPLATES
    ]
    for model in range(len(index["models"])):
        templates = _templates_of(index, model)
        if templates not in defaults:
            return templates
    return None


def _from_format_4(index: Index) -> Index:
    """It records neither how an example was chosen nor its votes, so each counts as given, once.

    Its heads learned every label of a text, so none is outvoted until the next fit. In place of featurizers it has
    ``models``, and ``blocks`` that each hold one tensor.
    """
    rows = [
        row | {"drawn_from": "", "votes": [int(row["origin"] == "added")], "outvoted": False} for row in index["rows"]
    ]
    settings = index["settings"]
    windows = {"length": settings["max_length"], "most": settings["max_windows"]}
    owners = [(block["model"], block["template"], block.get("output") == "passage") for block in index["blocks"]]
    positions = {owner: position for position, owner in enumerate(dict.fromkeys(owners))}
    featurizers = [
        _featurizer_spec(index, [block for block, own in zip(index["blocks"], owners) if own == owner])
        for owner in positions
    ]
    stages = [
        stage
        | {"featurizers": sorted({positions[owners[block]] for block in stage["blocks"]}), "ranks_passages": False}
        for stage in index["stages"]
    ]
    names = [model["name"] for model in index["models"]]
    choice = {"model": names, "max_length": None, "max_windows": None} | settings["choice"]
    # Only a preset has the lexical view, and its models are named once they have moved.
    from_preset = bool(choice["model"]) and any(spec["kind"] == "lexical" for spec in featurizers)
    is_named = choice["model"] and index["rows"] and not from_preset
    settings = (
        settings
        | choice
        | {"llm_share": 1.0, "from_preset": from_preset, "filled_in": _filled_in(index) if is_named else None}
    )
    converted = {"rows": rows, "featurizers": featurizers, "windows": windows, "stages": stages, "settings": settings}
    return index | converted | {"provenance": None, "wording": index["wording"] | {"lettered_options": ""}}


def _filled_in(index: Index) -> dict[str, Any]:
    """The values that a classifier of named models showed for these arguments, whether or not they were given."""
    models = range(len(index["models"]))
    with_masks = {block["model"] for block in index["blocks"] if block.get("pooling") == "mask"}
    prompted = [model for model in with_masks if index["models"][model].get("loader") in (None, "modernbert-raw")]
    templates = [_templates_of(index, model) for model in prompted or models]
    shared = templates[0] if all(own == templates[0] for own in templates) else None
    return {"templates": shared, **{name: index["settings"][name] for name in ("max_length", "max_windows")}}


def _templates_of(index: Index, model: int) -> list[str]:
    return list(dict.fromkeys(block["template"] for block in index["blocks"] if block["model"] == model))


def _featurizer_spec(index: Index, blocks: list[dict[str, Any]]) -> dict[str, Any]:
    """That of the featurizer which gives these blocks of format 4."""
    max_length = index["settings"]["max_length"]
    first = blocks[0]
    if first.get("output") == "lexical":
        return {"kind": "lexical", "max_tokens": max_length * index["settings"]["max_windows"]}
    model = index["models"][first["model"]]
    kind = "shortlist" if model.get("loader") == "entailment" else "model"
    if first.get("output") == "passage":
        kind = "passages"
        blocks = [next(block for block in index["blocks"] if block["model"] == first["model"])]
    loader = {"entailment": "pair", "modernbert-raw": None}.get(model.get("loader"), model.get("loader"))
    views = [{name: block[name] for name in block if name not in ("model", "template")} for block in blocks]
    spec = {"model": model | {"loader": loader}, "template": first["template"], "views": views}
    return {"kind": kind, **spec, "max_length": max_length}


def converted_heads(index: Index, tensors: Tensors) -> tuple[Index, Tensors]:
    """Format 3's index and tensors, with heads that give the same answers, or none if those were false."""
    labels = [row["label"] for row in index["rows"] if row["origin"] != "unlabelled"]
    has_tags = any(isinstance(label, list) for label in labels)
    converted = {name: tensor for name, tensor in tensors.items() if not name.startswith("stage")}
    lacks_examples = not has_tags and len(set(labels)) < len(index["classes"])
    if lacks_examples or any(name.endswith(".is_small") for name in tensors):
        return index | {"stages": []}, converted
    for position in range(len(index["stages"])):
        old = section(tensors, f"stage{position}")
        head = (_tag_head if has_tags else _plain_head)(old, labels, index["classes"])
        converted |= prefixed(head | _common_tensors(old, len(index["classes"]), has_tags), f"stage{position}")
    return index, converted


def _number(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float64)


def _common_tensors(old: Tensors, classes: int, has_tags: bool) -> Tensors:
    lengths = old["tags.lengths" if has_tags else "method.lengths"]
    return {
        "groups": old["groups"],
        "guesses": old["guesses"],
        "needs_tag": torch.tensor(False),
        "calibration.row_share": _number(0 if has_tags else 1),
        "novelty.view_weights": lengths**2,
        "novelty.penalty": _number(_NOVELTY_PENALTY),
        "novelty.factors": torch.ones(1 if has_tags else classes, dtype=torch.float64),
        "novelty.usual": old["usual_residuals"].double(),
    }


def _kernel_tensors(old: Tensors, coefficients: Tensor, values: Tensor) -> Tensors:
    is_exponential = bool(old["exponential"])
    penalty = _EXPONENTIAL_PENALTY * _KERNEL_DIVISOR if is_exponential else _LINEAR_PENALTY
    return {
        "curvature": _number(is_exponential),
        "penalty": _number(penalty),
        "values": values,
        "coefficients": coefficients / _KERNEL_DIVISOR if is_exponential else coefficients,
    }


def _plain_head(old: Tensors, labels: list[Any], classes: list[Any]) -> Tensors:
    """Its probabilities took no account of the classes' sizes, so its mix is even."""
    method = section(old, "method")
    if "gains" in method:
        gains = method.pop("gains")
        positions = {label: position for position, label in enumerate(classes)}
        row_classes = torch.cat([torch.tensor([positions[label] for label in labels]), old["guesses"][:, 1]])
        method |= _kernel_tensors(old, method["coefficients"] * gains, gains.diag()[row_classes])
    words = section(old, "words")
    zero_shot_weights = torch.zeros(0, dtype=torch.float64)
    zero_shot_offsets = torch.zeros(len(classes), dtype=torch.float64)
    if words:
        scaled_gains = words["weight"] * words["gains"][:, 0]
        zero_shot_weights = scaled_gains + words.get("trusted_gains", 0)
        zero_shot_offsets = scaled_gains @ words["bias"]
    return prefixed(method, "method") | {
        "calibration.sharpness": old["sharpness"],
        "calibration.word_weights": zero_shot_weights[:, None].repeat(1, len(classes)),
        "calibration.word_offsets": zero_shot_offsets,
        "calibration.bias": torch.zeros_like(zero_shot_offsets),
        "mix": torch.full_like(zero_shot_offsets, 1 / len(classes)),
        "shares": torch.full_like(zero_shot_offsets, 1 / len(classes)),
        "held_out": old["held_out"].double().reshape(-1, len(classes)),
    }


def _tag_head(old: Tensors, labels: list[list[Any]], classes: list[Any]) -> Tensors:
    """Its logits held for the examples' mix, which is taken off them here and added again by the decision."""
    tags = section(old, "tags")
    counts = torch.tensor([sum(name in row_tags for row_tags in labels) for name in classes], dtype=torch.float64)
    mix = (counts + 1) / (len(labels) + 2)
    method = {name: tags[name] for name in _SCALER} | _kernel_tensors(old, tags["coefficients"], tags["amounts"])
    zero_shot_weights = torch.zeros(0, dtype=torch.float64)
    zero_shot_offsets = torch.zeros_like(mix)
    if "word_bias" in tags:
        zero_shot_weights = tags["word_weight"] / tags["word_spreads"][:, 0] / len(tags["word_bias"])
        zero_shot_offsets = zero_shot_weights @ tags["word_bias"]
    log_probabilities = old["held_out"].double().reshape(-1, len(classes))
    log_odds = log_probabilities - (-log_probabilities.expm1()).log()
    return prefixed(method, "method") | {
        "calibration.sharpness": _number(1),
        "calibration.word_weights": zero_shot_weights[:, None].repeat(1, len(classes)),
        "calibration.word_offsets": zero_shot_offsets,
        "calibration.bias": tags["bias"] - mix.logit(),
        "mix": mix,
        "shares": torch.full_like(mix, 0.5),  # A tag was given from a probability of one half.
        "held_out": log_odds - mix.logit(),
    }
