"""The supervised losses of one pass. They need only torch, transformers and peft."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.packing import positions
from whowhen.models.classifier.head import IS_ERROR, WHICH_HALF, WHICH_STEP, Head
from whowhen.models.classifier.signal_head import Reading, Weights
from whowhen.records import Window
from whowhen.training.targets import Target


@dataclass(frozen=True)
class LogExample:
    windows: Sequence[Window]
    head: Head
    structure: Tensor
    target: Target
    weight: float
    targets = 1

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)

    def text(self, pooled: Tensor) -> Tensor:
        """What the head's text weights multiply."""
        return self.head.standardised(pooled)

    def loss(self, pooled: Tensor, correction: Tensor) -> Tensor:
        return step_loss(self.head(pooled, self.structure.to(pooled.device)) + correction, self.target)


@dataclass(frozen=True)
class SignalExample:
    reading: Reading
    weights: Weights
    scale: Tensor
    target: Target
    weight: float
    targets = 1

    @property
    def windows(self) -> Sequence[Window]:
        return self.reading.windows

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)

    def text(self, pooled: Tensor) -> Tensor:
        return self.reading.centred(pooled) / self.scale

    def loss(self, pooled: Tensor, correction: Tensor) -> Tensor:
        fixed = torch.from_numpy(self.weights.fixed(self.reading)).to(pooled) + correction[:, 0]
        return ranked_loss(fixed + self.reading.centred(pooled) @ self.weights.text, self.target)


@dataclass(frozen=True)
class AnswerExample:
    prompt: Sequence[int]
    answer: Sequence[int]
    weight: float = 1.0

    @property
    def tokens(self) -> int:
        return len(self.prompt) + len(self.answer)

    @property
    def targets(self) -> int:
        return len(self.answer)


class Correction(nn.Linear):
    """What training adds to a head's text weights."""

    def __init__(self, text_weight: Tensor, pace: float) -> None:
        super().__init__(len(text_weight), text_weight[0].numel(), bias=False, device=text_weight.device)
        nn.init.zeros_(self.weight)
        # Adam's steps don't depend on a gradient's size, so this factor sets the learning rate.
        self.pace = pace

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype)).float() * self.pace

    def add_to(self, text_weight: Tensor) -> None:
        text_weight += self.pace * self.weight.detach().T.reshape(text_weight.shape).to(text_weight)


@contextmanager
def _in_base_precision(model: nn.Module) -> Iterator[None]:
    """LoRA's weights stay in fp32, but multiply in the base's bf16."""
    weight = next(model.parameters())  # the embedding, which is never quantised
    with torch.autocast(weight.device.type, torch.bfloat16, enabled=weight.dtype == torch.bfloat16):
        yield


def ranked_loss(logits: Tensor, target: Target) -> Tensor:
    shares, likelihood = torch.from_numpy(target.shares).to(logits), logits.log_softmax(dim=0)
    return -likelihood[shares > 0].logsumexp(dim=0) if target.any_of else -(likelihood @ shares)


def step_loss(logits: Tensor, target: Target) -> Tensor:
    """The mean negative log-likelihood of the three outputs, as `head_fit` defines it."""
    ranked = ranked_loss(logits[:, WHICH_STEP], target) + ranked_loss(logits[:, WHICH_HALF], target)
    step = int(target.shares.argmax())
    walked = softplus(logits[: step + 1, IS_ERROR]).sum() - logits[step, IS_ERROR]
    return (ranked + walked * (not target.any_of)) / 3


def classifier_loss(
    backbone: Backbone, examples: Sequence[LogExample | SignalExample], correction: Correction | None = None
) -> Tensor:
    """Summed over the logs."""
    with _in_base_precision(backbone):
        pooled = backbone.together([window for example in examples for window in example.windows])
    rows = pooled.split_with_sizes([sum(len(window.spans) for window in own.windows) for own in examples])
    corrections = [pooled.new_zeros(1, 1)] * len(examples)
    if correction:  # in one call, as ZeRO-3 needs on every rank alike
        text = [example.text(own) for example, own in zip(examples, rows, strict=True)]
        corrections = list(correction(torch.cat(text)).split_with_sizes(list(map(len, text))))
    logs = zip(examples, rows, corrections, strict=True)
    return torch.stack([example.weight * example.loss(*own) for example, *own in logs]).sum()


def answer_loss(model: nn.Module, examples: Sequence[AnswerExample]) -> Tensor:
    """Summed over the answers' tokens. Only the positions that predict one get vocabulary logits.

    Several examples need `packed_attention`.
    """
    ids, places = list[int](), list[int]()
    for example in examples:
        places += range(len(ids) + len(example.prompt) - 1, len(ids) + example.tokens - 1)
        ids += [*example.prompt, *example.answer]
    device, lengths = next(model.parameters()).device, [example.tokens for example in examples]
    tokens, kept = torch.tensor([ids], device=device), torch.tensor(places, device=device)
    packing = {"lengths": lengths, "position_ids": positions(lengths, device)} if len(lengths) > 1 else {}
    with _in_base_precision(model):
        logits = model(input_ids=tokens, use_cache=False, logits_to_keep=kept, **packing).logits
    weights = [example.weight for example in examples for _ in example.answer]
    losses = cross_entropy(logits[0].float(), tokens[0, kept + 1], reduction="none")
    return losses @ torch.tensor(weights, device=device)
