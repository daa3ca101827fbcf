# AgenTracer's set-up (Zhang et al., arXiv 2509.03312), as agentracer-qwen3-8b.
# It has run for only one step, with a tiny random model. It has the reward, batch size, rollouts and learning rate
# of the paper's sections 4.2 and 5.1, and differs in these ways:
# - It trains LoRA of rank 16, which those sections don't mention. LoRA may need a higher learning rate.
# - Its reward accepts any reply that names a step of the log, where the paper requires one exact format.
# - It uses TRL's fixed clipping range, where the paper narrows the range during training.
# - It uses whowhen's prompt and your data. The values marked "ours" are our choice.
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
