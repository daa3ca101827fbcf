# The frozen base in 4 bits.
quantization: nf4
