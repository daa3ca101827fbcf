# Each rank holds a share of the base too.
deepspeed: zero3
