#!/usr/bin/env bash
# A whowhen command on several nodes. A job that is requeued resumes by itself.
# Usage, with the environment active and --out on a shared file system:
#   sbatch train/slurm.sh train sft-qwen2.5-72b --hardware zero3 --out checkpoints/72b \
#       training.gradient_accumulation_steps=16
# If the nodes can't reach each other, export GLOO_SOCKET_IFNAME as the interface that joins them, such as ib0.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail
first_node="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)"
exec srun --kill-on-bad-exit torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc_per_node "${RANKS:-gpu}" \
    --rdzv_backend c10d --rdzv_id "$SLURM_JOB_ID" --rdzv_endpoint "$first_node:${PORT:-29500}" \
    --module whowhen "$@"
