# The CPU, even where there is a GPU.
device: cpu
