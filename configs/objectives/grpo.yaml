# Supervised training and then GRPO. With --from, GRPO alone.
extends: sft.yaml

grpo:
  max_steps: 200
  logs_per_step: 8
  num_generations: 8
  learning_rate: 1.0e-5
