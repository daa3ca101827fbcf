# What the GPU recipes share. Each is one objective and one model, as in classifier-qwen2.5-7b.
data: who-and-when

# Who&When's longest logs, of 130 steps, fit in one pass of 32k tokens.
input:
  task_tokens: 512
  step_tokens: 768
  full_steps: 10
  min_step_tokens: 96
  window_tokens: 32768
  prompt_tokens: 32000

lora:
  r: 16
  lora_alpha: 32

training:
  batch_tokens: 8192
  gradient_accumulation_steps: 8
  learning_rate: 1.0e-4
  warmup_steps: 3
  validation_share: 0.1

hardware:
  device: cuda
