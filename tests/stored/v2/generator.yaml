hardware:
  dtype: float32
head:
  inner_folds: 2
  layers:
  - 1
  - 3
  structure_penalties:
  - 10
  text_penalties:
  - 1
  - 100
input:
  full_steps: 6
  min_step_tokens: 8
  step_tokens: 24
  task_tokens: 16
  window_tokens: 160
kind: generator
lora:
  last_layers: 1
  r: 2
model: tiny-base
protocol:
  folds: 2
training:
  learning_rate: 0.02
