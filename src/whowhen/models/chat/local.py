"""A local chat model's answers. They are chosen among the valid ones, so its formatting can't fail it."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from itertools import takewhile
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import DynamicCache

from whowhen.models.backbone.families import recurrent_layers
from whowhen.models.budget import Cutter
from whowhen.models.chat.judge import Answer
from whowhen.models.chat.prompts import Prompt, Question
from whowhen.models.chat.templates import markup

logger = logging.getLogger(__name__)

Ids = tuple[int, ...]

_CHUNK_TOKENS = 2048  # bounds the attention mask, which grows with new tokens times all tokens


def _shared(read: Ids, ids: Ids) -> int:
    """Return the length of their common start, without the last of `ids`, whose logits are needed."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(read, ids[:-1], strict=False)))


class LocalResponder:
    """Serves one search."""

    def __init__(self, model: nn.Module, cutter: Cutter) -> None:
        self.model = model
        self.cutter = cutter
        self._warned = False
        self._cache = DynamicCache()
        self._cached: Ids = ()
        self._tokens = 0
        self._prompt: tuple[Ids, DynamicCache] | None = None

    @cached_property
    def _recurrent(self) -> bool:
        return bool(recurrent_layers(self.model.config))

    def _rewind(self, ids: Ids) -> None:
        """Take a recurrent cache, which can't be cropped, back to the prompt's end or else to nothing."""
        if self._cached and _shared(self._cached, ids) == len(self._cached):
            return
        if self._prompt and _shared(self._prompt[0], ids) == len(self._prompt[0]):
            self._cached, self._cache = deepcopy(self._prompt)
        else:
            self._cached, self._cache = (), DynamicCache(config=cast("Any", self.model.config))

    @torch.no_grad()
    def next_logits(self, ids: Ids) -> Tensor:
        """Return the next token's logits. What the key-value cache already holds is not read again."""
        if self._recurrent:
            self._rewind(ids)
        shared, held = _shared(self._cached, ids), len(self._cached)
        self._tokens += len(ids) - shared
        if shared < held:
            self._cache.crop(shared - held)
        new = torch.tensor([ids[shared:]], device=next(self.model.parameters()).device)
        for chunk in new.split(_CHUNK_TOKENS, dim=1):
            output = self.model(input_ids=chunk, cache=self._cache, use_cache=True, logits_to_keep=1)
        self._cached = ids
        if self._recurrent and not shared:
            self._prompt = (ids, deepcopy(self._cache))
        logits: Tensor = output.logits[0, -1].double()
        return logits

    def probabilities(self, prefix: Ids, options: Sequence[Ids]) -> list[float]:
        """Return each option's probability when the model may write only one of the options."""
        if len(options) == 1:
            return [1.0]
        tokens = sorted({option[0] for option in options if option})
        ended = [index for index, option in enumerate(options) if not option]
        if len(tokens) == 1 and not ended:
            shares = [1.0]
        elif ended:
            # "1" beside "12": any token that continues no other option ends this one.
            shares = self.next_logits(prefix).softmax(0)[tokens].tolist()
        else:
            shares = self.next_logits(prefix)[tokens].softmax(0).tolist()
        result = [max(0.0, 1 - sum(shares)) / max(1, len(ended))] * len(options)
        for token, share in zip(tokens, shares, strict=True):
            branch = [index for index, option in enumerate(options) if option[:1] == (token,)]
            within = self.probabilities((*prefix, token), [options[index][1:] for index in branch])
            for index, part in zip(branch, within, strict=True):
                result[index] = share * part
        return result

    def _line(self, prefix: Ids) -> str | None:
        """Return the greedy continuation, up to the end of its line."""
        tokenizer, written = self.cutter.tokenizer, list[int]()
        ends = set(tokenizer.all_special_ids)
        while (
            len(written) < self.cutter.settings.reason_tokens
            and "\n" not in str(tokenizer.decode(written)).lstrip()
        ):
            token = int(self.next_logits((*prefix, *written))[: len(tokenizer)].argmax())
            if token in ends:
                break
            written.append(token)
        self._tokens += 1  # the last token was written, but not read back
        return str(tokenizer.decode(written)).strip().partition("\n")[0].strip() or None

    def _thought(self, prompt: Ids) -> Ids:
        """Let the model think greedily. Its thought is closed for it if it stops or runs out of tokens."""
        tokenizer, marks, written = self.cutter.tokenizer, markup(self.cutter), list[int]()
        ends, most = set(tokenizer.all_special_ids), self.cutter.settings.thinking_tokens
        while len(written) < most:
            token = int(self.next_logits((*prompt, *written))[: len(tokenizer)].argmax())
            if token in ends:
                break
            written.append(token)
            if marks.end in str(tokenizer.decode(written[-len(marks.end) :])):
                break
        else:
            if not self._warned:
                self._warned = True
                logger.warning("A thought was ended at input.thinking_tokens (%d). Others may be too.", most)
        thought = str(tokenizer.decode(written)).partition(marks.end)[0]
        return self.cutter.encode(thought.rstrip() + marks.closing)

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        encode, before = self.cutter.encode, self._tokens
        unread = len(prompt.ids) - _shared(self._cached, (*prompt.ids, 0))
        start = prompt.ids + (self._thought(prompt.ids) if self.cutter.settings.thinking_tokens else ())
        probabilities = self.probabilities(start, [encode(option) for option in question.options()])
        option, reason = probabilities.index(max(probabilities)), None
        if question.needs_reason(option):
            reason = self._line(start + encode(f"{question.answer(option, self.cutter)}\nReason:"))
        tokens = self._tokens - before
        written = max(0, tokens - unread)
        return Answer(option, probabilities=probabilities, reason=reason, tokens=tokens, reply_tokens=written)
