# What the GPU recipes share. Each is one objective and one model, as in classifier-qwen2.5-7b.
# They are sized for a model of 8B on a card of 80 GB. Every key: docs/recipes.md

# No log of these tasks is trained on, whichever set it is in.
test_data: who-and-when
labels: eval/labels/tau-airline.labels.jsonl  # model-labelled

# Steps stay whole while they fit in a pass of 32k tokens.
input:
  task_tokens: 2048
  step_tokens: 28000
  full_steps: 10000
  window_tokens: 32768
  prompt_tokens: 32000

lora:
  r: 16
  lora_alpha: 32

training:
  batch_tokens: 8192
  gradient_accumulation_steps: 8
  learning_rate: 1.0e-4
  warmup_steps: 10
  validation_share: 0.1
  keep_best: true

protocol:
  strategies: [all_at_once, step_by_step, binary_search]

hardware:
  device: cuda

monitor:
  eval_steps: 50
