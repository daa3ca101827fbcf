# The whole pipeline in a few minutes, on synthetic logs. Its figures say nothing about real failures.
extends: specialist
data: sample

training:
  num_train_epochs: 1

protocol:
  folds: 3
  strategies: [all_at_once, step_by_step, binary_search, hybrid]
  estimate: false
