"""A local chat model's answers. They are chosen among the valid ones, so its formatting can't fail it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import DynamicCache

from whowhen.models.backbone.families import recurrent_layers
from whowhen.models.backbone.packing import fast_cpu_attention
from whowhen.models.budget import Cutter
from whowhen.models.chat.judge import Answer
from whowhen.models.chat.prompts import Prompt
from whowhen.models.chat.questions import ANALYSIS, FAULT, FIX, Question
from whowhen.models.chat.templates import markup
from whowhen.models.chat.titles import LINE_TOKENS
from whowhen.records import FAULTS

logger = logging.getLogger(__name__)

Ids = tuple[int, ...]

_CHUNK_TOKENS = 2048  # bounds the attention mask, which grows with new tokens times all tokens


def _shared(read: Ids, ids: Ids) -> int:
    """Return the length of their common start, without the last of `ids`, whose logits are needed."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(read, ids[:-1], strict=False)))


def _greedy(options: Sequence[Ids], probabilities: Sequence[float]) -> int:
    """Return the option that is reached by writing the likeliest token each time."""
    left, place = list(range(len(options))), 0
    while len(left) > 1 and place <= max(map(len, options)):
        shares = defaultdict[Ids, float](float)
        for index in left:
            shares[options[index][place : place + 1]] += probabilities[index]
        token = max(shares, key=lambda own: shares[own])
        left, place = [index for index in left if options[index][place : place + 1] == token], place + 1
    return left[0]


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

    def _line(self, prefix: Ids, most: int) -> str | None:
        """Return the greedy continuation, up to the end of its line."""
        tokenizer, written = self.cutter.tokenizer, list[int]()
        ends = set(tokenizer.all_special_ids)
        while len(written) < most and "\n" not in str(tokenizer.decode(written)).lstrip():
            token = int(self.next_logits((*prefix, *written))[: len(tokenizer)].argmax())
            if token in ends:
                break
            written.append(token)
        self._tokens += 1  # the last token was written, but not read back
        return str(tokenizer.decode(written)).strip().partition("\n")[0].strip() or None

    def _thought(self, prompt: Ids) -> str:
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
        return str(tokenizer.decode(written)).partition(marks.end)[0].rstrip()

    def _written(self, start: Ids, said: str, options: Sequence[str]) -> tuple[int, list[float]]:
        """Return the option that the model writes after `said`, and each option's probability."""
        whole = [self.cutter.encode(said + option) for option in options]  # as in training
        common = min(_shared(whole[0], ids) for ids in whole)
        endings = [ids[common:] for ids in whole]
        probabilities = self.probabilities(start + whole[0][:common], endings)
        return _greedy(endings, probabilities), probabilities

    def _diagnosis(self, question: Question, start: Ids, thought: str) -> Answer:
        """Write each line greedily, as plain `generate` or a server would, so that all give one answer."""
        encode, settings = self.cutter.encode, self.cutter.settings
        said, analysis, fault, fix = "", None, None, None
        if ANALYSIS in question.keys:
            analysis = self._line(start + encode(f"{ANALYSIS}:"), settings.analysis_tokens)
            said = f"{ANALYSIS}: {analysis or ''}\n"
        option, probabilities = self._written(start, said, question.options())
        said += question.answer(option, self.cutter)
        if FAULT in question.keys:
            kinds = list(FAULTS)
            fault = kinds[self._written(start, said, [f"\n{FAULT}: {kind}" for kind in kinds])[0]]
            said += f"\n{FAULT}: {fault}"
            analysis = analysis or " ".join(thought.split()) or None
        if FIX in question.keys:
            fix = self._line(start + encode(f"{said}\n{FIX}:"), settings.fix_tokens)
        return Answer(
            option, probabilities=probabilities, fault=fault, reason=analysis, analysis=analysis, fix=fix
        )

    def _likeliest(self, question: Question, start: Ids) -> Answer:
        encode, settings = self.cutter.encode, self.cutter.settings
        probabilities = self.probabilities(start, [encode(option) for option in question.options()])
        option, reason = probabilities.index(max(probabilities)), None
        if question.needs_reason(option):
            said = encode(f"{question.answer(option, self.cutter)}\nReason:")
            # `why` asks for a reason even of a generator whose searches give none.
            reason = self._line(start + said, settings.reason_tokens or settings.analysis_tokens)
        return Answer(option, probabilities=probabilities, reason=reason)

    def _title(self, start: Ids) -> Answer:
        encode = self.cutter.encode
        if not (title := self._line(start + encode("Title:"), LINE_TOKENS)):
            return Answer(None, cause="empty reply")
        fix = self._line(start + encode(f"Title: {title}\n{FIX}:"), LINE_TOKENS)
        return Answer(0, reason=title, fix=fix)

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        before = self._tokens
        unread = len(prompt.ids) - _shared(self._cached, (*prompt.ids, 0))
        start, thought = prompt.ids, ""
        if self.cutter.settings.thinking_tokens:
            thought = self._thought(prompt.ids)
            start += self.cutter.encode(thought + markup(self.cutter).closing)
        with fast_cpu_attention(self.model):
            if question.kind == "title":
                answer = self._title(start)
            elif question.keys:
                answer = self._diagnosis(question, start, thought)
            else:
                answer = self._likeliest(question, start)
        tokens = self._tokens - before
        return replace(answer, tokens=tokens, reply_tokens=max(0, tokens - unread))
