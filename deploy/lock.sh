#!/bin/sh
# Rewrites the lock files from pyproject.toml. Needs uv; pass --upgrade to move to newer versions.
set -eu
cd "$(dirname "$0")/.."
flags="--quiet --universal --python-version 3.11 --no-header --no-annotate"
uv pip compile $flags "$@" pyproject.toml -o requirements.lock
uv pip compile $flags "$@" pyproject.toml --extra all -c requirements.lock -o requirements-extras.lock
uv pip compile $flags "$@" pyproject.toml --extra test -c requirements-extras.lock -o requirements-test.lock
