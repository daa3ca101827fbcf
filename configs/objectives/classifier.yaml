extends: _common.yaml
kind: classifier

lora:
  last_layers: 8

training:
  num_train_epochs: 2

monitor:
  eval_steps: 4
