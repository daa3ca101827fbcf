#!/usr/bin/env bash
# Make the committed results and the released adapter again, under runs/reproduce. It resumes if stopped.
# Usage: scripts/reproduce.sh [DATA]
set -euo pipefail
data="${1:-who-and-when}"
if [ -e "$data" ]; then
    data="$(realpath "$data")"
fi
source "$(dirname "$0")/environment.sh" .

out=runs/reproduce
common=(classifier-cpu --data "$data" --cache "$out/cache")
whowhen run "${common[@]}" --out "$out/classifier-cpu"
whowhen run "${common[@]}" --out "$out/shuffled-text" training.num_train_epochs=0 protocol.shuffle_text=true \
    protocol.strategies=all_at_once
if [ ! -e "$out/adapter" ]; then
    whowhen train "${common[@]}" --out "$out/adapter"
fi
