# A classifier for the two systems of Who&When, sized for two cores. Every key: docs/recipes.md
kind: classifier
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: who-and-when

input:
  task_tokens: 96
  step_tokens: 192
  full_steps: 10
  min_step_tokens: 32
  window_tokens: 1024

head:
  layers: [10, 15, 20]

lora:
  last_layers: 4
  r: 8
  lora_alpha: 16

training:
  num_train_epochs: 1
  learning_rate: 5.0e-4
  gradient_accumulation_steps: 4

protocol:
  folds: 5
  seeds: [0]
