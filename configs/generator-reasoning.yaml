# A generator that names the first mistake in a chain of thought. Every key: docs/recipes.md
kind: generator
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: [big-bench-mistake, mr-ben]

input:
  task_tokens: 128
  step_tokens: 64
  min_step_tokens: 16
  ask_reason: false
  analysis_tokens: 0

lora:
  last_layers: 8
  r: 16
  lora_alpha: 32

sft:
  questions: [which_step]

training:
  num_train_epochs: 1
  learning_rate: 1.0e-3
  gradient_accumulation_steps: 4
  warmup_steps: 5

grpo:
  rewards: [gated]
  max_completion_length: 12
  learning_rate: 1.0e-4

protocol:
  only_folds: [0]
  strategies: [all_at_once]
