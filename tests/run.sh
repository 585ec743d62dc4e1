#!/bin/sh
# Installs the project into .venv and runs the tests in two processes. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
. .ci/install
install_project '.[dev]'
OMP_NUM_THREADS=1 pytest --numprocesses 2 "$@"
