#!/usr/bin/env bash
# As torchrun.sh, through DeepSpeed's launcher.
exec deepspeed ${RANKS:+--num_gpus "$RANKS"} --master_addr 127.0.0.1 --master_port "${PORT:-29500}" \
    --no_local_rank --module whowhen "$@"
