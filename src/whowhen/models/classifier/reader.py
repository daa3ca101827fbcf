"""Step vectors for a judge, without reading any prefix twice."""

import hashlib
from array import array

import torch
from torch import Tensor

from whowhen.errors import InputError
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.budget import Cutter
from whowhen.records import Excerpt, Window

_REMEMBERED_STEPS = 4096


def _step_keys(window: Window, causal: bool) -> list[bytes]:
    """A step's vector is a function of its window: up to the step's end, or in an encoder, all of it."""
    if not causal:
        whole = hashlib.sha256(array("q", window.ids)).digest()
        return [whole + array("q", span).tobytes() for span in window.spans]
    running, keys, done = hashlib.sha256(), [], 0
    for _, end in window.spans:
        running.update(array("q", window.ids[done:end]))
        keys.append(running.digest())
        done = end
    return keys


class StepReader:
    def __init__(self, backbone: Backbone, cutter: Cutter) -> None:
        self.backbone = backbone
        self.cutter = cutter
        self._vectors: dict[bytes, Tensor] = {}
        self.begin()

    def begin(self) -> None:
        self._counted: set[bytes] = set()
        self._walked: tuple[int, ...] = ()
        self._past = self.backbone.empty_past()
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
        keys = {window: _step_keys(window, self.backbone.causal) for window in self.cutter.windows(excerpt)}
        unread = [
            window for window in keys if not reuse or any(key not in self._vectors for key in keys[window])
        ]
        for window, vectors in zip(unread, self.backbone.read(unread), strict=True):
            self._vectors.update(zip(keys[window], vectors, strict=True))
        tokens = sum(self._count(window, own) for window, own in keys.items())
        return torch.stack([self._vectors[key] for own in keys.values() for key in own]), tokens

    def last_step(self, excerpt: Excerpt) -> tuple[Tensor, int]:
        """[1, width], and the tokens that it took. A walk feeds only its new step to the key-value cache."""
        if not self.backbone.causal:
            raise InputError(
                "This classifier is built on an encoder, whose training saw the steps after each one, so it "
                "can't walk a log. Use --strategy all_at_once, ranked or binary_search."
            )
        window = self.cutter.windows(excerpt)[-1]
        keys = _step_keys(window, self.backbone.causal)
        if keys[-1] not in self._vectors:
            start, end = window.spans[-1]
            if len(self._walked) > start or window.ids[: len(self._walked)] != self._walked:
                self._walked, self._past = (), self.backbone.empty_past()
            seen = len(self._walked)
            new = self.backbone.extend(window.ids[seen:], [(start - seen, end - seen)], self._past)
            self._vectors[keys[-1]], self._walked = new[0], window.ids
        return self._vectors[keys[-1]][None], self._count(window, keys)
