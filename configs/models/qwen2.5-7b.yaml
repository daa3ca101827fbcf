model: Qwen/Qwen2.5-7B-Instruct
head:
  layers: [9, 14, 19]  # a third, a half and two thirds of its 28
