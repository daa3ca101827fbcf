#!/usr/bin/env bash
# Rebuild every accuracy table from the committed predictions, and check it against the one that is shown.
# With --train, make the predictions, the released adapter and the benchmarks again, under runs/reproduce.
# That takes hours, and resumes if stopped.
# Usage: scripts/reproduce.sh [--train] [WHO_AND_WHEN [TAU_RETAIL]]
set -euo pipefail
train=
if [ "${1:-}" = --train ]; then
    train=1
    shift
fi
data="${1:-who-and-when}"
if [ -e "$data" ]; then
    data="$(realpath "$data")"
fi
tau="${2:+$(realpath "$2")}"
source "$(dirname "$0")/environment.sh" .

if [ -z "$train" ]; then
    python scripts/tables.py eval/results --data "$data" --other "$tau" --check
    scratch="$(mktemp -d)"
    trap 'rm -r "$scratch"' EXIT
    cd eval/results
    whowhen report prompted-135M prompted-360M generator-cpu classifier-cpu --data "$data" --out "$scratch"
    diff comparison/report.md "$scratch/report.md"
    exit
fi

out=runs/reproduce
cache=(--cache "$out/cache")
# `run` resumes by itself. The other commands write their output whole or not at all.
once() {
    [ -e "$out/$1" ] || "${@:2}" --out "$out/$1"
}

classifier=(whowhen run classifier-cpu --data "$data" "${cache[@]}")
seeds='protocol.seeds=[0,1,2]'
frozen=(training.num_train_epochs=0 protocol.strategies=all_at_once)
"${classifier[@]}" --out "$out/classifier-cpu" "$seeds"
"${classifier[@]}" --out "$out/plain-head" "$seeds" "${frozen[@]}" head.context_size=0 head.word_overlap=false
"${classifier[@]}" --out "$out/word-overlap" "$seeds" "${frozen[@]}" head.context_size=0
"${classifier[@]}" --out "$out/shuffled-text" "${frozen[@]}" protocol.shuffle_text=true
"${classifier[@]}" --out "$out/with-answer" "${frozen[@]}" input.show_answer=true
whowhen train classifier-cpu --data "$data" "${cache[@]}" --out "$out/adapter"

whowhen run generator-cpu --data "$data" --out "$out/generator-cpu"
for size in 135M 360M; do
    whowhen eval --model "HuggingFaceTB/SmolLM2-$size-Instruct" --data "$data" --fold 0 \
        --recipe generator-cpu --no-reasons --out "$out/prompted-$size"
done
once comparison whowhen report "$out"/{prompted-135M,prompted-360M,generator-cpu,classifier-cpu} --data "$data"
whowhen train generator-cpu --data "$data" --from "$out/generator-cpu/folds/seed-0-fold-0/adapter" \
    --out "$out/grpo" grpo.max_steps=6

curve=(python scripts/learning_curve.py --model "$out/adapter" "${cache[@]}")
for subset in Algorithm-Generated Hand-Crafted; do
    once "learning-curve/$subset.json" "${curve[@]}" --data "$data" --subset "$subset" --labels 10 20
done
if [ -n "$tau" ]; then
    once learning-curve/tau_retail.json "${curve[@]}" --data "$tau"
    once transfer.json python scripts/transfer.py --data "$data" --other "$tau" "${cache[@]}"
fi

python scripts/benchmark_cpu.py --data "$data" >"$out/benchmark-cpu.json"
python scripts/benchmark_scale.py --data "$data" >"$out/benchmark-scale.json"
python scripts/benchmark_walk.py --data "$data" --recipe classifier-cpu >"$out/benchmark-walk.json"
python scripts/tables.py "$out" --data "$data" --other "$tau"
