model: Qwen/Qwen2.5-0.5B-Instruct
head:
  layers: [8, 12, 16]  # a third, a half and two thirds of its 24
