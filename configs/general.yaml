# The default model: signals that mean the same in every agent system, and a language model.
# Every key: docs/recipes.md
extends: classifier-cpu
data: [who-and-when, tau-retail, agent-error-bench, tau-airline]
labels: eval/labels/tau-airline.labels.jsonl  # model-labelled

head:
  text_penalties: [1000, 3000, 10000]
  structure_penalties: [10, 30]

training:
  num_train_epochs: 0.1

protocol:
  strategies: [all_at_once]
