#!/usr/bin/env bash
# As torchrun.sh, through accelerate. It needs two ranks or more. DeepSpeed is chosen with --hardware.
exec accelerate launch --multi_gpu --num_machines 1 --num_processes "${RANKS:-$(nvidia-smi -L | wc -l)}" \
    --mixed_precision no --dynamo_backend no --main_process_ip 127.0.0.1 --main_process_port "${PORT:-29500}" \
    --module whowhen "$@"
