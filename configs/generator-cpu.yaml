# One adapter that answers all three questions and gives reasons. Every key: docs/recipes.md
# It is sized for about an hour on two cores: short steps, LoRA on the top layers, and one fold.
kind: generator
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: who-and-when

input:
  task_tokens: 48
  step_tokens: 48
  full_steps: 8
  min_step_tokens: 8
  analysis_tokens: 0  # the paper's form, since these labels have no kind of fault and no fix

lora:
  last_layers: 4
  r: 16
  lora_alpha: 32

training:
  num_train_epochs: 1
  learning_rate: 1.0e-3
  gradient_accumulation_steps: 4
  warmup_steps: 5

protocol:
  folds: 5
  only_folds: [0]
