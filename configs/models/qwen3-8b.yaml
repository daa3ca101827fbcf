model: Qwen/Qwen3-8B
head:
  layers: [12, 18, 24]  # a third, a half and two thirds of its 36
