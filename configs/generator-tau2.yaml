# The GPU generators' recipe, scaled down to an hour or two on two cores. Every key: docs/recipes.md
kind: generator
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: [tau2-retail, tau2-airline]

# A prompt of about 500 tokens: the eight steps that the signals rank highest, without the policy.
input:
  task_tokens: 16
  likeliest_steps: 8
  step_tokens: 28
  min_step_tokens: 28
  show_instructions: false
  analysis_tokens: 36
  fix_tokens: 0  # these labels have no fix
  reason_tokens: 0  # walks and binary searches give none, which saves half their time

lora:
  last_layers: 18
  r: 16
  lora_alpha: 32
  target_modules: [q_proj, k_proj, v_proj, o_proj]

sft:
  plain_share: 1  # beside an analysis, the step is two tokens of fifty, which is little to learn from
  search_share: 0.1

training:
  num_train_epochs: 1
  learning_rate: 6.0e-4
  gradient_accumulation_steps: 1
  warmup_steps: 20

grpo:
  rewards: [gated]
  learning_rate: 1.0e-4

protocol:
  only_folds: [0]
  strategies: [all_at_once, step_by_step, binary_search]

monitor:
  save_steps: 50
