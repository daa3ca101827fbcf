model: meta-llama/Llama-3.2-1B-Instruct
head:
  layers: [5, 8, 11]  # a third, a half and two thirds of its 16
