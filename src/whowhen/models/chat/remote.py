"""A remote model's answers, read from its text and kept on disk so that none is paid for twice."""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from whowhen.models.chat import ranking
from whowhen.models.chat.completions import CUT_OFF, NO_REPLY, Completion, Request, Sampling
from whowhen.models.chat.judge import Answer
from whowhen.models.chat.ledger import Ledger
from whowhen.models.chat.prompts import Prompt, Question, TooLong
from whowhen.models.chat.replies import (
    leading_candidate,
    read_agent,
    read_reason,
    read_step,
    read_word,
    settled_part,
    without_thinking,
)
from whowhen.models.chat.rough_tokens import fewest_tokens
from whowhen.models.chat.votes import voted
from whowhen.runtime.files import make_folder, write_json
from whowhen.strategies import OUTSIDE

logger = logging.getLogger(__name__)

_SMALLEST_WINDOW = 500  # tokens; a server that counts fewer may only be counting badly


@dataclass(frozen=True)
class Remote:
    service: str
    address: str
    model: str
    max_tokens: int
    sampling: Sampling


def _ranking(question: Question, text: str) -> Answer | None:
    if (found := ranking.read_ranking(text, question.named_steps())) is None:
        return None
    if found.candidates is None:
        return Answer(None, cause=OUTSIDE)
    option = found.candidates[0][0] - question.excerpt.start if found.candidates else None
    reason = found.reason if question.with_reason else None
    return Answer(option, candidates=found.candidates, fault=found.fault, reason=reason)


def _read(question: Question, completion: Completion) -> Answer:
    text, agent = without_thinking(completion.text), None
    if question.kind == "rank":
        if answer := _ranking(question, text):
            return answer
        if '"candidates"' in text:  # broken or cut short, so its last whole step is a runner-up
            return Answer(None, cause=completion.cause or "unclear reply")
    if completion.cause and question.kind != "why":
        text = settled_part(text)
    if question.kind == "why":
        option = 0 if text else None
    elif question.words:
        option = read_word(text, question.words)
    else:
        text = leading_candidate(text)
        step, agent = read_step(text), read_agent(text, question.excerpt.steps)
        option = None if step is None else step - question.excerpt.start
    if option is None:
        return Answer(None, cause=completion.cause or f"{'unclear' if text else 'empty'} reply")
    reason = read_reason(text) if question.with_reason else None
    if question.kind == "why":
        return Answer(option, reason=reason or " ".join(text.split()))
    if question.kind == "rank":  # It gave one step where a ranking was asked for.
        if (step := option + question.excerpt.start) not in question.named_steps():
            return Answer(None, cause=OUTSIDE)
        return Answer(option, candidates=((step, 1.0),), fault="other", reason=reason)
    spoke = any(step.agent == agent for step in question.excerpt.steps)
    return Answer(option, agent if spoke else None, reason=reason)


class RemoteResponder:
    """Without `send`, replies come only from the cache and the ledger's batch files."""

    def __init__(
        self, remote: Remote, cache: Path, ledger: Ledger, send: Callable[[Request], Completion] | None
    ) -> None:
        make_folder(cache)
        self.remote, self.cache, self.ledger, self.send = remote, cache, ledger, send
        self._warned = False

    def _path(self, request: Request) -> Path:
        key = [
            self.remote.address,
            request.model,
            request.max_tokens,
            request.messages,
            request.chosen,
            request.sample,
        ]
        return self.cache / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json"

    def _cached(self, request: Request) -> Completion | None:
        try:
            return Completion(**json.loads(self._path(request).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def _from_batch(self, request: Request) -> Completion:
        given = self.ledger.replies.get(request)
        # One that was cut off is not kept, since nothing shows what --max-tokens its batch had.
        if given and given.paid and given.cause != CUT_OFF:
            write_json(self._path(request), asdict(given))
            return given
        if cached := self._cached(request):
            return cached
        self.ledger.want(self.remote.service, request)
        return given or Completion(cause=NO_REPLY, paid=False)

    def _complete(self, request: Request) -> Completion:
        if self.send is None:
            return self._from_batch(request)
        if cached := self._cached(request):
            return cached
        if (completion := self.send(request)).paid:
            write_json(self._path(request), asdict(completion))
        return completion

    def _was_cut(self, prompt: Prompt, completion: Completion) -> bool:
        """Whether the server read less than was sent, in silence. Raises `TooLong` if that can be cured."""
        if completion.tokens is None or completion.reply_tokens is None:
            return False
        read = completion.tokens - completion.reply_tokens
        sent = sum(fewest_tokens(message["content"]) for message in prompt.messages)
        if sent < 2 * _SMALLEST_WINDOW or read >= 0.9 * sent:
            return False
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: the server read %d tokens of a prompt of at least %d, so it cuts prompts short. Raise "
                "its context length (OLLAMA_CONTEXT_LENGTH for Ollama), or lower --prompt-tokens.",
                self.remote.model,
                read,
                sent,
            )
        if read >= _SMALLEST_WINDOW:
            raise TooLong(share=min(2 / 3, 0.75 * read / sent), spent=completion.tokens)
        return True

    def _sample(self, question: Question, prompt: Prompt, number: int) -> Answer:
        remote = self.remote
        form = ranking.response_format(question.with_reason) if question.kind == "rank" else None
        chosen = remote.sampling.parameters()
        completion = self._complete(
            Request(remote.model, prompt.messages, remote.max_tokens, chosen, form, number)
        )
        self.ledger.count(completion)
        return replace(
            _read(question, completion),
            tokens=completion.tokens or (len(prompt.ids) if completion.paid else 0),
            reply_tokens=completion.reply_tokens if completion.paid else 0,
            shortened=self._was_cut(prompt, completion),
        )

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        count = 1 if question.kind == "why" else self.remote.sampling.samples
        return voted([self._sample(question, prompt, number) for number in range(count)], question)
