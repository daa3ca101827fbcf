#!/usr/bin/env bash
# A whowhen command on this node, with RANKS processes (default: one for each GPU).
# Usage: train/torchrun.sh train classifier-qwen2.5-7b --hardware zero2 --out checkpoints/mine
exec torchrun --nproc_per_node "${RANKS:-gpu}" --master_addr 127.0.0.1 --master_port "${PORT:-29500}" \
    --module whowhen "$@"
