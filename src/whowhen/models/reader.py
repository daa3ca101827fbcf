"""Step vectors for a judge, without reading any prefix twice."""

import hashlib
from array import array

import torch
from torch import Tensor
from transformers import DynamicCache

from whowhen.data_prep.fitting import Fitter
from whowhen.models.backbone import Backbone
from whowhen.trajectory import Excerpt, Window

_REMEMBERED_STEPS = 4096


def _prefix_keys(window: Window) -> list[bytes]:
    """Attention is causal, so a step's vector is a function of its window up to the step's end."""
    running, keys, done = hashlib.sha256(), [], 0
    for _, end in window.spans:
        running.update(array("q", window.ids[done:end]))
        keys.append(running.digest())
        done = end
    return keys


class StepReader:
    def __init__(self, backbone: Backbone, fitter: Fitter) -> None:
        self.backbone = backbone
        self.fitter = fitter
        self._vectors: dict[bytes, Tensor] = {}
        self.begin()

    def begin(self) -> None:
        self._counted: set[bytes] = set()
        self._walked: tuple[int, ...] = ()
        self._past = DynamicCache()
        if len(self._vectors) > _REMEMBERED_STEPS:
            self._vectors.clear()

    def _count(self, window: Window, keys: list[bytes]) -> int:
        """Tokens new to this search. What an earlier search left behind saves time, but still counts."""
        starts = [0] + [end for _, end in window.spans]
        new = sum(starts[i + 1] - starts[i] for i, key in enumerate(keys) if key not in self._counted)
        self._counted.update(keys)
        return new

    def every_step(self, excerpt: Excerpt, reuse: bool) -> tuple[Tensor, int]:
        """[steps, width], and the tokens that it took."""
        vectors, tokens = [], 0
        for window in self.fitter.windows(excerpt):
            keys = _prefix_keys(window)
            if not reuse or any(key not in self._vectors for key in keys):
                self._vectors.update(zip(keys, self.backbone(window), strict=True))
            vectors += [self._vectors[key] for key in keys]
            tokens += self._count(window, keys)
        return torch.stack(vectors), tokens

    def last_step(self, excerpt: Excerpt) -> tuple[Tensor, int]:
        """[1, width], and the tokens that it took. A walk feeds only its new step to the key-value cache."""
        window = self.fitter.windows(excerpt)[-1]
        keys = _prefix_keys(window)
        if keys[-1] not in self._vectors:
            start, end = window.spans[-1]
            if len(self._walked) > start or window.ids[: len(self._walked)] != self._walked:
                self._walked, self._past = (), DynamicCache()
            seen = len(self._walked)
            new = self.backbone.extend(window.ids[seen:], [(start - seen, end - seen)], self._past)
            self._vectors[keys[-1]], self._walked = new[0], window.ids
        return self._vectors[keys[-1]][None], self._count(window, keys)
