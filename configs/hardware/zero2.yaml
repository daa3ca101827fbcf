# Each rank holds the whole base, and a share of LoRA's gradients and optimiser state.
deepspeed: zero2
