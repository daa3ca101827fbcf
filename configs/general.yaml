# The default model: signals that mean the same in every agent system, and a language model.
# Every key: docs/recipes.md
extends: classifier-cpu

# A subset counts 1, or 0.5 if a model labelled it. With these weights, each of the four families counts 3.
data:
  - who-and-when  # research by teams of agents: two subsets
  - agent-error-bench
  - tau-retail:1.5  # customer service
  - tau-airline
  - tau2-retail
  - tau2-airline
  - agentdojo:6  # tool use
  - swe-bench-mini:6  # coding
labels: eval/labels/tau-airline.labels.jsonl  # model-labelled

input:
  likeliest_steps: 6
  step_tokens: 128
  min_step_tokens: 128

# Penalties must grow with the number of logs, or a teacher's habits outweigh what people labelled.
head:
  layers: [6, 9, 12]
  signal_penalties: [100, 300, 1000]
  text_penalties: [1000, 3000, 10000, 30000]
  structure_penalties: [10, 30]

training:
  num_train_epochs: 0.05

protocol:
  strategies: [all_at_once]
