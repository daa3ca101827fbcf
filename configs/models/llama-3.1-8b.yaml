model: meta-llama/Llama-3.1-8B-Instruct
head:
  layers: [11, 16, 21]  # a third, a half and two thirds of its 32
