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
# `run` resumes by itself. The other commands write their folder whole or not at all.
once() {
    [ -e "$out/$1" ] || whowhen "${@:2}" --data "$data" --out "$out/$1"
}

classifier=(classifier-cpu --cache "$out/cache")
whowhen run "${classifier[@]}" --data "$data" --out "$out/classifier-cpu"
whowhen run "${classifier[@]}" --data "$data" --out "$out/shuffled-text" \
    training.num_train_epochs=0 protocol.shuffle_text=true protocol.strategies=all_at_once
once adapter train "${classifier[@]}"

whowhen run generator-cpu --data "$data" --out "$out/generator-cpu"
fold=folds/seed-0-fold-0/adapter
once classifier-cpu-fold-0 eval --model "$out/classifier-cpu/$fold" --fold 0 --cache "$out/cache"
for size in 135M 360M; do
    once "prompted-$size" eval --model "HuggingFaceTB/SmolLM2-$size-Instruct" --fold 0 \
        --recipe generator-cpu --no-reasons
done
once comparison report "$out"/{prompted-135M,prompted-360M,generator-cpu,classifier-cpu-fold-0}
once grpo train generator-cpu --from "$out/generator-cpu/$fold" grpo.max_steps=6
python scripts/benchmark_walk.py --data "$data" | tee "$out/benchmark-walk.json"
