"""The `lleinc` command in real child processes. They fork from one server that has made the slow imports."""

import io
import multiprocessing
import os
import resource
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import psutil
import torch
from openprompt_lleinc.cli import app

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "openprompt_lleinc.cli.predicting",
        "openprompt_lleinc.cli.fitting",
        "openprompt_lleinc.cli.workflows",
        "openprompt_lleinc.estimator",
        "openprompt_lleinc.experiments.sweep",
        "matplotlib.figure",
        "transformers.models.roberta.modeling_roberta",
        "torch._dynamo",
    ]
)
_WRITES = {"write", "writerows", "fsync", "chmod", "replace", "unlink", "executemany"}
_CHANGES = {"os.chmod", "os.mkdir", "os.remove", "os.rename", "shutil.rmtree", "sqlite3.connect"}


def start(*arguments, log="child.log", **options):
    child = _CONTEXT.Process(target=_main, args=(os.getcwd(), list(map(str, arguments)), log), kwargs=options)
    child.start()
    return child


def finish(child):
    child.join()
    return child.exitcode


def _main(folder, arguments, log, kill_at=None, spare_memory=None, largest_file=None):
    """`kill_at` counts the moments just before and just after each call that changes a file; 0 only counts them."""
    os.chdir(folder)
    torch.set_num_threads(1)
    moments = 0

    def watch(frame, event, function):
        nonlocal moments
        if event.startswith("c_") and function.__name__ in _WRITES:
            owner = function.__self__
            if not isinstance(owner, str | bytes | io.StringIO) and owner is not sys.stdout:
                moments += 1
                if moments == kill_at:
                    os.kill(os.getpid(), signal.SIGKILL)

    def begin_watching(event, details):
        """Watching slows every call, so it waits for the first step that could change a file."""
        if event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            sys.setprofile(watch)

    if spare_memory:
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + spare_memory,) * 2)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2)
    with open(log, "w") as file, redirect_stdout(file), redirect_stderr(file):
        if kill_at is not None:
            sys.addaudithook(begin_watching)
        status = app(arguments, standalone_mode=False)
        sys.setprofile(None)
    kill_at = None  # An audit hook cannot be removed, and the next write is not the command's.
    Path(f"{log}.moments").write_text(str(moments))
    sys.exit(status)
