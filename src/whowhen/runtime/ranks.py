"""The processes that a launcher started for one command. Alone, every call here is a plain one."""

import atexit
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from whowhen.errors import InputError, gist

T = TypeVar("T")

# A rank may wait while another downloads a model, fits the head or walks a long log.
_PATIENCE = timedelta(hours=12)


def launched() -> bool:
    return "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ


def count() -> int:
    return int(os.environ["WORLD_SIZE"]) if launched() else 1


def index() -> int:
    return int(os.environ["RANK"]) if launched() else 0


def local_index() -> int:
    return int(os.environ["LOCAL_RANK"]) if launched() else 0


def join(cuda: bool) -> None:
    if not launched():
        return
    import torch

    if cuda:
        torch.cuda.set_device(local_index())
    else:
        os.environ["DS_ACCELERATOR"] = "cpu"
    try:
        torch.distributed.init_process_group("nccl" if cuda else "gloo")
        _side_group()
    except RuntimeError as error:  # Gloo listens where the host's name points, which may be loopback.
        raise InputError(
            f"The ranks can't reach each other ({gist(error)}). On several nodes, set GLOO_SOCKET_IFNAME to "
            "the network interface that joins them."
        ) from None
    atexit.register(_close_side_group)  # a refusal ends the command without `leave`


@cache
def _side_group() -> Any:
    import torch

    return torch.distributed.new_group(backend="gloo", timeout=_PATIENCE)


def _close_side_group() -> None:
    """Its threads end with its last reference. One that frees a message as Python shuts down aborts it."""
    if _side_group.cache_info().currsize:
        import torch

        torch.distributed.destroy_process_group(_side_group())
        _side_group.cache_clear()


def leave() -> None:
    if _side_group.cache_info().currsize:
        import torch

        gather(None)  # a rank that hung up first would break the others' last messages
        _close_side_group()
        torch.distributed.destroy_process_group()


def gather(own: T) -> list[T]:
    """Every rank's value, on every rank."""
    if count() == 1:
        return [own]
    import torch

    values: list[Any] = [None] * count()
    torch.distributed.all_gather_object(values, own, _side_group())
    return values


def on_first(work: Callable[[], T]) -> T:
    """Once all ranks are here the first does the work, and all get its result or its refusal."""
    gather(None)
    result: Any = None
    try:
        result = None if index() else work()
    except InputError as error:
        result = error
    first: T = gather(result)[0]
    if isinstance(first, InputError):
        raise first
    return first


def own_share(sizes: Sequence[int]) -> list[int]:
    """This rank's indices. The largest items are dealt out first, so that ranks end together."""
    return sorted(sorted(range(len(sizes)), key=lambda place: -sizes[place])[index() :: count()])


def all_shares(own: dict[int, T]) -> list[T]:
    """The results for every rank's indices, in order."""
    merged = {place: value for share in gather(own) for place, value in share.items()}
    return [merged[place] for place in range(len(merged))]
