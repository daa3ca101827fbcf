# A classifier for your own agent system, from about 20 labelled runs. Every key: docs/recipes.md
extends: classifier-cpu
data:

# So few labels can fit a plain linear head, but not LoRA.
head:
  word_overlap: false
  context_size: 0

training:
  num_train_epochs: 0

protocol:
  strategies: [all_at_once]
  estimate: true
