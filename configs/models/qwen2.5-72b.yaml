model: Qwen/Qwen2.5-72B-Instruct
head:
  layers: [27, 40, 53]  # a third, a half and two thirds of its 80
