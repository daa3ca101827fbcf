extends: _common.yaml
kind: classifier

# The data, weights and penalties of general.yaml.
data:
  - who-and-when
  - agent-error-bench
  - tau-retail:1.5
  - tau-airline
  - tau2-retail
  - tau2-airline
  - agentdojo:6
  - swe-bench-mini:6

head:
  signal_penalties: [100, 300, 1000]
  text_penalties: [1000, 3000, 10000, 30000]
  learning_rate: 1.0e-5

lora:
  last_layers: 8

training:
  num_train_epochs: 3
