"""What this machine's processor is good at. torch is imported only when asked."""

import sys
from collections.abc import Mapping
from typing import Any


def _capabilities() -> Mapping[str, Any]:
    import torch

    return torch.cpu.get_capabilities()


def name() -> str | None:
    return _capabilities().get("cpu_name")


def is_amd() -> bool:
    return bool(_capabilities().get("sse4a"))  # only AMD's have SSE4a


def fast_bf16() -> bool:
    """Emulated bf16 is far slower than fp32, and so is Intel's without AMX, and torch's on a Mac."""
    has = _capabilities()
    on_arm = has.get("bf16") and sys.platform != "darwin"
    return bool((is_amd() and has.get("avx512_bf16")) or has.get("amx_bf16") or on_arm)


def fast_int8() -> bool:
    """Without VNNI, int8 products gain little, and their sums can overflow."""
    has = _capabilities()
    return bool(has.get("avx512_vnni") or has.get("avx_vnni"))
