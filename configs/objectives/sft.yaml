extends: _common.yaml
kind: generator

# The sets of general.yaml. A generator's weight multiplies each log's loss, so only the smallest family has one.
data:
  - who-and-when
  - agent-error-bench
  - tau-retail
  - tau-airline
  - tau2-retail
  - tau2-airline
  - agentdojo
  - swe-bench-mini:2

lora:
  last_layers: all

sft:
  search_share: 0.25  # a search's example costs a long prompt, and teaches few tokens

training:
  num_train_epochs: 3
