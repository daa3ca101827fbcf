"""The supervised losses of one pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.packing import positions
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import prompt_ids
from whowhen.models.chat.templates import markup
from whowhen.models.head import Head, Vector
from whowhen.recipe.settings import QUESTIONS
from whowhen.records import Window
from whowhen.training.chat_rows import analysis_of
from whowhen.training.examples import ChatExample
from whowhen.training.lessons import Lesson


class LogExample:
    """One log's lessons, each with the part of its logits that training can't change."""

    targets = 1

    def __init__(
        self,
        windows: Sequence[Window],
        read: Sequence[int],
        lessons: Sequence[tuple[Lesson, Vector]],
        head: Head,
        weight: float,
    ) -> None:
        self.windows, self.weight = windows, weight
        self.tokens = sum(len(window.ids) for window in windows)
        self._lessons = [
            (lesson, fixed, lesson.view.centring(read), head.text_weight(lesson.view))
            for lesson, fixed in lessons
        ]

    def loss(self, states: Tensor, corrections: Tensor) -> Tensor:
        """Return the mean of the three questions' losses, as `linear` defines them."""
        losses = []
        for lesson, fixed, centring, text_weight in self._lessons:
            of_text = corrections[:, QUESTIONS.index(lesson.view.question)]
            if text_weight is not None:
                of_text = of_text + states @ states.new_tensor(text_weight)
            logits = states.new_tensor(fixed) + states.new_tensor(centring) @ of_text
            losses.append(lesson.share * _lesson_loss(logits, lesson))
        return torch.stack(losses).sum() / len(QUESTIONS)


@dataclass(frozen=True)
class AnswerExample:
    prompt: Sequence[int]
    answer: Sequence[int]
    weight: float = 1.0

    @classmethod
    def of(cls, example: ChatExample, cutter: Cutter) -> "AnswerExample":
        """The prompt's ids are the very ones that the judge feeds the model."""
        prompt, thought, answer = prompt_ids(example.prompt, cutter), "", example.completion
        if cutter.settings.thinking_tokens:
            marks = markup(cutter)
            opened, closing, answer = answer.removeprefix(f"{marks.start}\n").rpartition(marks.closing)
            thought = opened + closing
            if not opened and not analysis_of(example.log):  # or it would teach skipping the thought
                prompt, thought = prompt + cutter.encode(thought), ""
        ids = (*cutter.encode(thought), *cutter.encode(answer), cutter.tokenizer.eos_token_id)
        return cls(prompt, ids, example.log.weight)

    @property
    def tokens(self) -> int:
        return len(self.prompt) + len(self.answer)

    @property
    def targets(self) -> int:
        return len(self.answer)


class Correction(nn.Linear):
    """What training adds to the head's weights on text, for each question."""

    def __init__(self, scale: Tensor, pace: float) -> None:
        super().__init__(len(scale), len(QUESTIONS), bias=False, device=scale.device)
        nn.init.zeros_(self.weight)
        self.scale = scale  # each state's deviation in the training logs
        # Adam's steps don't depend on a gradient's size, so this factor sets the learning rate.
        self.pace = pace

    def forward(self, input: Tensor) -> Tensor:
        return super().forward((input / self.scale).to(self.weight.dtype)).float() * self.pace

    def text_weights(self) -> Tensor:
        """[questions, width], for states that are not scaled."""
        return (self.pace * self.weight.detach().to(self.scale) / self.scale).cpu()


@contextmanager
def _in_base_precision(model: nn.Module) -> Iterator[None]:
    """LoRA's weights stay in fp32, but multiply in the base's bf16."""
    weight = next(model.parameters())  # the embedding, which is never quantised
    with torch.autocast(weight.device.type, torch.bfloat16, enabled=weight.dtype == torch.bfloat16):
        yield


def _lesson_loss(logits: Tensor, lesson: Lesson) -> Tensor:
    shares = logits.new_tensor(lesson.target.shares)
    if lesson.view.question == "is_error":
        return binary_cross_entropy_with_logits(logits, shares, reduction="sum")
    likelihood = logits.log_softmax(dim=0)
    return -likelihood[shares > 0].logsumexp(dim=0) if lesson.target.any_of else -(likelihood @ shares)


def classifier_loss(
    backbone: Backbone, examples: Sequence[LogExample], correction: Correction | None = None
) -> Tensor:
    """Return the loss, summed over the logs."""
    with _in_base_precision(backbone):
        pooled = backbone.together([window for example in examples for window in example.windows])
    sizes = [sum(len(window.spans) for window in example.windows) for example in examples]
    # The head centres the states anyway. Doing it first keeps their large common part out of the rounding.
    states = [own - own.mean(dim=0) for own in pooled.split_with_sizes(sizes)]
    corrections = pooled.new_zeros(len(pooled), len(QUESTIONS))
    if correction:  # in one call, as ZeRO-3 needs on every rank alike
        corrections = correction(torch.cat(states))
    logs = zip(examples, states, corrections.split_with_sizes(sizes), strict=True)
    return torch.stack([example.weight * example.loss(own, added) for example, own, added in logs]).sum()


def answer_loss(model: nn.Module, examples: Sequence[AnswerExample]) -> Tensor:
    """Return the loss, summed over the answers' tokens. Only their positions get vocabulary logits.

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
