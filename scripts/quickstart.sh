#!/usr/bin/env bash
# Install, fine-tune on the bundled synthetic logs, and show what came of it.
set -euo pipefail
source "$(dirname "$0")/environment.sh" .

whowhen run quickstart --out runs/quickstart

# The first log that the first fold held out, so that this adapter never saw its task.
log="$(python -c 'import json; print(json.loads(input())["id"])' < runs/quickstart/predictions.jsonl)"
echo "One held-out log:"
whowhen attribute sample --id "$log" --model runs/quickstart/folds/seed-0-fold-0/adapter

echo "For the real benchmark (about an hour on two cores), run:"
echo "  .venv/bin/whowhen run classifier-cpu --data who-and-when"
