# As zero3, with the shares kept in the host's memory.
deepspeed: zero3-offload
