#!/usr/bin/env bash
# Rebuild every accuracy table from the committed predictions, and check it against the one that is shown.
# With --train, make the predictions, the released adapter and the benchmarks again, under runs/reproduce.
# That takes hours, and resumes if stopped. The data sets are read from WHOWHEN_DATA.
# Usage: scripts/reproduce.sh [--train]
set -euo pipefail
export WHOWHEN_DATA="${WHOWHEN_DATA:+$(realpath "$WHOWHEN_DATA")}"
source "$(dirname "$0")/environment.sh" .

if [ "${1:-}" != --train ]; then
    python scripts/check_tables.py "$@"
    exit
fi

out=runs/reproduce
cache=(--cache "$out/cache")
seeds='protocol.seeds=[0,1,2]'

whowhen train general "${cache[@]}" --out "$out/adapter-general"
folds=(whowhen run general "${cache[@]}" head.questions=which_step training.num_train_epochs=0)
families=(--data who-and-when --data agent-error-bench --data tau-retail:1.5 --data tau-airline --data tau2-retail
    --data tau2-airline --data agentdojo:6 --data swe-bench-mini:6)
"${folds[@]}" "${families[@]}" --data agent-process-bench --out "$out/general" \
    protocol.split=system protocol.never_trained=agent-process-bench
"${folds[@]}" --out "$out/general-families" protocol.split=system \
    'protocol.tested=[tau2-retail,tau2-airline,agentdojo,swe-bench-mini]'
"${folds[@]}" --out "$out/general-who-and-when" 'protocol.tested=[Algorithm-Generated,Hand-Crafted]' 'protocol.seeds=[0,1]'

whowhen train general --data who-and-when --data agent-error-bench "${cache[@]}" --out "$out/adapter-without-retail" \
    training.num_train_epochs=0 labels=null
whowhen run specialist --data tau2-retail --data tau2-airline "${cache[@]}" --from "$out/adapter-without-retail" \
    --out "$out/specialist-tau2" head.questions=which_step \
    training.num_train_epochs=0.4 training.learning_rate=1e-3 head.learning_rate=5e-5
python scripts/benchmark_specialist.py "$out/adapter-without-retail" >"$out/benchmark-specialist.json"
python scripts/benchmark_labelling.py "$out/adapter-without-retail" >"$out/benchmark-labelling.json"
python scripts/benchmark_first_meeting.py >"$out/benchmark-first-meeting.json"

retail=(--data tau-retail "${cache[@]}")
specialist=(whowhen run specialist "${retail[@]}" --from "$out/adapter-without-retail" "$seeds")
"${specialist[@]}" --out "$out/retail-people"
"${specialist[@]}" --out "$out/retail-teacher" training_labels=eval/labels/tau-retail.labels.jsonl
whowhen eval --model "$out/adapter-without-retail" "${retail[@]}" --strategy all_at_once --out "$out/retail-no-labels"

rankings=(eval/labels/who-and-when.labels.jsonl --data who-and-when)
note=(--note "The rankings are a frontier chat model's, made with another prompt than ours.")
[ -d "$out/fused" ] || whowhen fuse "$out/general-who-and-when" "${rankings[@]}" "${note[@]}" --out "$out/fused"
[ -d "$out/fused-unseen" ] || whowhen fuse "$out/general" "${rankings[@]}" eval/labels/tau-retail.labels.jsonl "${note[@]}" \
    --data tau-retail --data agent-error-bench --data agent-process-bench --out "$out/fused-unseen"
# eval/results/ranked holds a chat model's answers to the requests of this command. They are not asked again:
#   whowhen eval --model openai:frontier --strategy ranked --data who-and-when --prompt-tokens 16000 --batch FILE
# So do these two benchmarks, whose scripts say how to write their requests. scripts/batch_as_text.py serves a
# model without a batch API.
#   python scripts/benchmark_outcome.py --replies FILE >"$out/benchmark-outcome.json"
#   python scripts/benchmark_titles.py score NAMES REVIEWS >"$out/benchmark-titles.json"

whowhen run generator-tau2 --out "$out/generator-tau2"
whowhen run generator-tau2 --from "$out/generator-tau2/folds/seed-0-fold-0/adapter" --out "$out/grpo-tau2" \
    grpo.max_steps=20 grpo.logs_per_step=2 protocol.strategies=all_at_once
python scripts/benchmark_generator.py "$out/generator-tau2" >"$out/benchmark-generator.json"
# The counts of diagnoses that survive are a chat model's answers to the requests of these commands:
#   whowhen label tau-retail --teacher openai:frontier --keep-labels --out FILE --batch REQUESTS
#   whowhen label tau2-airline --budget 40 --teacher openai:frontier --keep-labels --out FILE --batch REQUESTS
mistakes="$WHOWHEN_DATA/bigbench_mistake"
two=(--data "$mistakes/multistep_arithmetic.jsonl" --data "$mistakes/tracking_shuffled_objects.jsonl")
whowhen run generator-reasoning "${two[@]}" --out "$out/generator-reasoning"
whowhen eval --model HuggingFaceTB/SmolLM2-135M-Instruct "${two[@]}" --fold 0 --recipe generator-reasoning \
    --no-reasons --strategy all_at_once --out "$out/prompted-reasoning"
whowhen run generator-reasoning "${two[@]}" --from "$out/generator-reasoning/folds/seed-0-fold-0/adapter" \
    --out "$out/grpo-reasoning" grpo.max_steps=40

python scripts/benchmark_evidence.py >"$out/benchmark-evidence.json"
# This one needs the `benchmark` extra.
OMP_NUM_THREADS=1 python scripts/benchmark_cpu.py --cpu-time --peers openvino --parts attribution cold_start \
    >"$out/benchmark-cpu.json"
OMP_NUM_THREADS=1 python scripts/benchmark_sft.py >"$out/benchmark-sft.json"
python scripts/benchmark_growth.py >"$out/benchmark-growth.json"
python scripts/benchmark_int8.py >"$out/benchmark-int8.json"
python scripts/benchmark_scale.py >"$out/benchmark-scale.json"
python scripts/benchmark_reading.py >"$out/benchmark-reading.json"
python scripts/benchmark_patterns.py
python scripts/benchmark_page.py >"$out/benchmark-page.json"  # needs the `dev` extra and Chromium
python scripts/benchmark_walk.py --recipe classifier-cpu >"$out/benchmark-walk.json"
