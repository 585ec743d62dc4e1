"""Measures the classifier. Each subject's --help lists its benchmarks."""

import argparse
import importlib
import warnings

from .harness import add_benchmarks

# The modules that hold each subject's benchmarks.
SUBJECTS = {
    "accuracy": ["accuracy", "peers"],
    "robustness": ["robustness"],
    "episodes": ["episodes"],
    "hyperparameters": ["hyperparameters"],
    "intervals": ["assumptions", "intervals"],
    "studies": ["studies"],
    "labelling": ["labelling"],
    "large-models": ["large_models"],
    "students": ["students"],
    "speed": ["speed", "encoder"],
}


def main():
    subjects = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    subjects.add_argument("subject", choices=SUBJECTS)
    subjects.add_argument("arguments", nargs=argparse.REMAINDER, help="a benchmark's name, its data and its flags")
    chosen = subjects.parse_args()

    parser = argparse.ArgumentParser(f"python -m benchmarks {chosen.subject}")
    commands = parser.add_subparsers(metavar="BENCHMARK", required=True)
    for name in SUBJECTS[chosen.subject]:
        add_benchmarks(commands, importlib.import_module(f".{name}", __package__))
    args = parser.parse_args(chosen.arguments)
    warnings.simplefilter("ignore", UserWarning)
    args.run(args)


if __name__ == "__main__":
    main()
