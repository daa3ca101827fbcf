# The whole model on one GPU, or under a launcher on each.
device: cuda
