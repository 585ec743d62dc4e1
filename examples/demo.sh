#!/bin/sh
# Installs the project into .venv and classifies the bundled examples.
set -eu
cd "$(dirname "$0")/.."
. .ci/install
install_project .
lleinc demo
