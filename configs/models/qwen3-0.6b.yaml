model: Qwen/Qwen3-0.6B
head:
  layers: [9, 14, 19]  # a third, a half and two thirds of its 28
