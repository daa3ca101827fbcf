"""Whether torch can run on this machine's GPU, and what to say when it is full."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from whowhen.errors import InputError, gist
from whowhen.runtime import ranks

logger = logging.getLogger(__name__)

# In the words of torch's allocator, of the driver and of cuBLAS.
_FULL = re.compile(r"(CUDA|HIP)( error:)? out of memory|CUBLAS_STATUS_ALLOC_FAILED")


def missing_kernels() -> str | None:
    """Describe the card if this build of torch can't run on it. torch reports such a card as available."""
    import torch

    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:
        return None
    card = torch.cuda.get_device_capability(ranks.local_index())
    # Machine code runs on later cards of its own generation, and `compute` code on all later ones.
    for kind, major, minor in built:
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return None
    name = torch.cuda.get_device_name(ranks.local_index())
    return f"torch {torch.__version__} has no kernels for {name} (compute capability {card[0]}.{card[1]})"


@cache
def warn_of_unused(problem: str) -> None:
    logger.warning("%s, so the CPU is used.", problem)


@contextmanager
def out_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not _FULL.search(str(error)):
            raise
        opening = ". ".join(gist(error).split(". ")[:2])  # a long account of the allocator follows
        raise InputError(
            f"The GPU is full ({opening}). Use --hardware qlora, zero3 or cpu. "
            "In a recipe, lower input.prompt_tokens, input.window_tokens or training.batch_tokens, and for "
            "GRPO grpo.logs_at_once or grpo.num_generations."
        ) from None
