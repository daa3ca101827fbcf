#!/usr/bin/env bash
# Install, lint, check types and the direction of imports, and test. Arguments go to pytest.
# Tests on the real data run when WHOWHEN_DATA names the folder that holds who_and_when/.
set -euo pipefail
if [ -n "${WHOWHEN_DATA:-}" ]; then
    WHOWHEN_DATA="$(cd "$WHOWHEN_DATA" && pwd)"
fi
source "$(dirname "$0")/environment.sh" '.[dev]'

mypy &  # it uses one core, and the linters the other
types=$!
ruff check .
ruff format --check --quiet .
export DENO_NO_UPDATE_CHECK=1  # the page's script
deno lint --quiet
deno fmt --check --quiet
deno check --quiet src/whowhen/reports/assets/main.js
lint-imports --no-logo
python -m compileall -q src  # many tests start a process, which may be told to keep no bytecode
# glibc would give each large tensor's pages back to the system, and fault them in again for the next.
export MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000
pytest -n 2 --dist loadfile --no-loadscope-reorder "$@"
wait "$types"
