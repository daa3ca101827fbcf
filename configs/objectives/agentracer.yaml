# AgenTracer's set-up (Zhang et al., arXiv 2509.03312), as agentracer-qwen3-8b. It has not been run.
# train/README.md lists how it differs from the paper.
extends: sft.yaml

input:
  thinking_tokens: 1024  # ours
  ask_reason: false

training:
  num_train_epochs: 0
  keep_best: false

grpo:
  rewards: [gated]
  logs_per_step: 32
  num_generations: 8
  learning_rate: 1.0e-6
  beta: 0
  loss_type: grpo
  max_steps: 70  # ours: one epoch of about 2,200 logs

protocol:
  strategies: [all_at_once]
