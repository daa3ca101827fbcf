model: Qwen/Qwen2.5-72B-Instruct
head:
  layers: [27, 40, 53]  # a third, a half and two thirds of its 80
grpo:
  logs_at_once: 0  # the keys and values of a long log's eight samples would fill a card
