extends: _common.yaml
kind: generator

lora:
  last_layers: all

training:
  num_train_epochs: 2
