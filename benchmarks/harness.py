"""What every benchmark runs on: its flags, the classifier that they choose, and a clock."""

import argparse
import inspect
import tempfile
import time
from pathlib import Path

import openprompt_lleinc

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
PRESETS = ["fast", "balanced", "best"]

POSITIONALS = {
    "data": {"type": Path, "help": "a folder for each task, with train.jsonl and test.jsonl"},
    "stored": {"type": Path, "nargs": "+", "help": "files or folders that `episodes store` wrote"},
    "calls": {"type": Path, "help": "a CSV file with the column answer, and one for each of six scales"},
    "votes": {"type": Path, "help": "a CSV file with the columns id, text, variable and label"},
}
FLAGS = {
    # The models.
    "model": {"help": "a preset, a model or MODEL+MODEL"},
    "models": {"nargs": "+", "help": "presets, models or MODEL+MODEL"},
    "methods": {"nargs": "+", "help": "presets, models, MODEL+MODEL, setfit, tfidf or zero-shot"},
    "nli_model": {"help": "the model of transformers' zero-shot pipeline"},
    "student": {"help": "an encoder, in place of the default one"},
    "dtype": {"help": "such as bfloat16, which is quicker on some processors"},
    "dtypes": {"nargs": "+", "help": "precisions, of which the first is compared with the others"},
    "cache": {"help": "a folder for hidden states"},
    "max_steps": {"type": int, "help": "a limit on SetFit's steps, which grow with the square of the examples"},
    "no_early": {"action": "store_true", "help": "run every model on every text"},
    "onnx": {"action": "store_true", "help": "export the student, and time that too"},
    # What the classifier is told.
    "question": {"help": "what is asked of each text"},
    "templates": {"nargs": "+", "help": "in place of the model's default ones"},
    "described": {"action": "store_true", "help": "give the task's question and descriptions"},
    "undescribed": {"nargs": "+", "help": "classes that are to lose their descriptions"},
    "shortest": {"type": int, "help": "take so many classes of the shortest texts, in place of random ones"},
    "undeclared": {"action": "store_true", "help": "the classifier knows only its examples' classes"},
    # The rows and the draws.
    "tasks": {"nargs": "+", "help": "the tasks' names"},
    "others_from": {"nargs": "+", "help": "the tasks whose texts surround a request"},
    "settings": {"nargs": "+", "help": "ways to draw the examples, from SETTINGS in data.py"},
    "shots": {"nargs": "+", "type": int, "help": "examples a class, in place of each task's usual number"},
    "labels": {"nargs": "+", "type": int, "help": "numbers of random examples"},
    "draws": {"type": int, "help": "how many draws to average over"},
    "first_seed": {"type": int, "help": "the first draw's seed"},
    "seed": {"type": int, "help": "which draw of the examples"},
    "random_rows": {"type": int, "help": "the size of the pool's random sample"},
    "least_in_class": {"type": int, "help": "the pool's rare classes are filled up to this size"},
    "test_rows": {"type": int, "help": "how many test rows"},
    "unlabelled": {"type": int, "help": "how many training texts are given without labels"},
    "others": {"type": int, "help": "the other classes' examples in all"},
    "examples": {"type": int, "help": "how many examples are fitted"},
    "rows": {"type": int, "help": "how many rows to take"},
    "learn_sample": {"action": "store_true", "help": "make each sample's rows examples too"},
    "by_review": {"action": "store_true", "help": "test on no edit of a review that was learned"},
    "groups": {"nargs": "+", "help": "groups of situations, from SITUATIONS in assumptions.py"},
    "containing": {"help": "only the situations that have these words"},
    # The hyperparameters.
    "hyperparameters": {"type": Path, "help": "a file that `hyperparameters fit` wrote"},
    "only": {"nargs": "+", "help": "the hyperparameters, or the kinds of zero-shot score, to fit"},
    "leave_out": {"nargs": "+", "help": "tasks to judge the fit on; it then starts afresh"},
    "steps": {"type": int, "help": "how many steps of gradient descent"},
    "batch_size": {"type": int, "help": "the episodes in a step"},
    "rate": {"type": float, "help": "the first step's learning rate"},
    # The results.
    "macro_f1": {"action": "store_true", "help": "in place of the balanced accuracy"},
    "scores": {"nargs": "+", "type": Path, "required": True, "help": "files of balanced accuracies on several tasks"},
    "sotu": {"nargs": "+", "type": Path, "required": True, "help": "files of macro-F1 scores on sotu_topics"},
    "out": {"type": Path, "help": "where to write"},
}
# The flags that classifier_for needs.
CLASSIFIER = {"cache": "logs/states", "dtype": None}


def benchmark(*positionals, **defaults):
    """Makes a function of ``args`` a command, which takes these ``POSITIONALS``, and these ``FLAGS``."""

    def mark(function):
        function.positionals = positionals
        function.defaults = defaults
        return function

    return mark


def add_benchmarks(commands, module):
    """Gives each of the module's own benchmarks a parser."""
    for name, function in vars(module).items():
        if not (inspect.isfunction(function) and inspect.getmodule(function) is module):
            continue
        if not hasattr(function, "defaults"):
            continue
        description = inspect.getdoc(function)
        parser = commands.add_parser(
            name.replace("_", "-"),
            help=description.splitlines()[0].replace("%", "%%"),
            description=description,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        for positional in function.positionals:
            parser.add_argument(positional, **POSITIONALS[positional])
        for flag, default in function.defaults.items():
            parser.add_argument("--" + flag.replace("_", "-"), default=default, **FLAGS[flag])
        parser.set_defaults(run=function)


def model_choice(name):
    """The classifier's argument for a preset, a model, or models that are joined by plus signs."""
    return {"preset": name} if name in PRESETS else {"model": name.split("+")}


def classifier_for(args, name, **options):
    choice = model_choice(name)
    return openprompt_lleinc.PromptClassifier(**choice, cache=args.cache, dtype=args.dtype, progress=False, **options)


def without_cache(classifier):
    """A copy that has its models loaded and remembers no text, and so can be timed."""
    with tempfile.TemporaryDirectory() as folder:
        classifier.save(folder)
        return openprompt_lleinc.PromptClassifier.load(folder).set_params(progress=False)


def seconds(action, *given):
    start = time.perf_counter()
    action(*given)
    return time.perf_counter() - start
