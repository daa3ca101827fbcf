"""Count what a pass allocates."""

import weakref
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@contextmanager
def fake_tensors():
    """Tensors have sizes and no data, so a model of any size can run."""

    def swap(old, new):  # Module.to() would swap them, which fake tensors refuse
        old.data = new.data

    with (
        torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True),
        patch("torch.utils.swap_tensors", swap),
    ):
        yield


class Allocations(TorchDispatchMode):
    """In bytes: the largest tensor, and the most that were alive at once."""

    def __init__(self, weights=()):
        super().__init__()
        self.largest = self.peak = 0
        self._alive = {}
        self._count(weights)

    def _count(self, values):
        for storage in (value.untyped_storage() for value in values if isinstance(value, torch.Tensor)):
            if id(storage) not in self._alive:
                self._alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, id(storage))
                self.largest = max(self.largest, storage.nbytes())
                self.peak = max(self.peak, sum(self._alive.values()))

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        self._count(tree_leaves(result))
        return result
