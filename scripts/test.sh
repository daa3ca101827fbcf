#!/usr/bin/env bash
# Install, lint, check types and test. Arguments go to pytest.
# Tests on the real data run when WHOWHEN_DATA names the folder that holds who_and_when/.
set -euo pipefail
if [ -n "${WHOWHEN_DATA:-}" ]; then
    WHOWHEN_DATA="$(cd "$WHOWHEN_DATA" && pwd)"
fi
source "$(dirname "$0")/environment.sh" '.[dev]'

ruff check .
ruff format --check --quiet .
mypy
pytest -n 2 --dist loadfile "$@"
