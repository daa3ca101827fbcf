# A classifier for your own agent system, from about 20 labelled runs. Every key: docs/recipes.md
extends: classifier-cpu
data:

# So few labels can fit the head, but not LoRA.
training:
  num_train_epochs: 0

protocol:
  strategies: [all_at_once]
  estimate: true
