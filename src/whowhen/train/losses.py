"""The supervised losses of one pass. They need only torch, transformers and peft."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from whowhen.models.backbone import Backbone
from whowhen.models.head import IS_ERROR, WHICH_HALF, WHICH_STEP, Head
from whowhen.models.packing import positions
from whowhen.trajectory import Window


@dataclass(frozen=True)
class LogExample:
    windows: Sequence[Window]
    structure: Tensor
    step: int
    targets = 1

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)


@dataclass(frozen=True)
class AnswerExample:
    prompt: Sequence[int]
    answer: Sequence[int]

    @property
    def tokens(self) -> int:
        return len(self.prompt) + len(self.answer)

    @property
    def targets(self) -> int:
        return len(self.answer)


@contextmanager
def _in_base_precision(model: nn.Module) -> Iterator[None]:
    """LoRA's weights stay in fp32, but multiply in the base's bf16."""
    weight = next(model.parameters())  # the embedding, which is never quantised
    with torch.autocast(weight.device.type, torch.bfloat16, enabled=weight.dtype == torch.bfloat16):
        yield


def step_loss(logits: Tensor, step: int) -> Tensor:
    """The mean negative log-likelihood of the three outputs, as `head_fit` defines it."""
    ranked = -logits[:, [WHICH_STEP, WHICH_HALF]].log_softmax(dim=0)[step].sum()
    walked = softplus(logits[: step + 1, IS_ERROR]).sum() - logits[step, IS_ERROR]
    return (ranked + walked) / 3


def classifier_loss(backbone: Backbone, head: Head, examples: Sequence[LogExample]) -> Tensor:
    """Summed over the logs."""
    with _in_base_precision(backbone):
        pooled = backbone.together([window for example in examples for window in example.windows])
    logs = zip(
        pooled.split_with_sizes([len(example.structure) for example in examples]), examples, strict=True
    )
    return torch.stack(
        [step_loss(head(rows, log.structure.to(rows.device)), log.step) for rows, log in logs]
    ).sum()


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
    return cross_entropy(logits[0].float(), tokens[0, kept + 1], reduction="sum")
