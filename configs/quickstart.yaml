# The whole pipeline in a few minutes, on synthetic logs. Its figures say nothing about real failures.
kind: classifier
model: HuggingFaceTB/SmolLM2-135M-Instruct
start: general
data: sample

head:
  layers: [10, 15, 20]

lora:
  last_layers: 4

training:
  num_train_epochs: 1

protocol:
  folds: 3
