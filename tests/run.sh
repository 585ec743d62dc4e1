#!/bin/sh
# Installs the project into .venv and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
. .ci/install
install_project '.[dev]'
pytest "$@"
