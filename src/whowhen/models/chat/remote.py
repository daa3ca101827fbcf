"""A remote model's answers, read from its text and kept on disk so that none is paid for twice."""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from whowhen.models.chat import ranking
from whowhen.models.chat.completions import (
    CUT_OFF,
    FLAGGED,
    NO_REPLY,
    REFUSED,
    Completion,
    ParameterError,
    Request,
    Sampling,
)
from whowhen.models.chat.judge import Answer
from whowhen.models.chat.ledger import Ledger
from whowhen.models.chat.prompts import Prompt, TooLong
from whowhen.models.chat.questions import FAULT, Question
from whowhen.models.chat.replies import (
    leading_candidate,
    read_agent,
    read_step,
    read_text,
    read_word,
    settled_part,
    thought_of,
    without_thinking,
)
from whowhen.models.chat.rough_tokens import fewest_tokens
from whowhen.models.chat.titles import read_title
from whowhen.models.chat.votes import voted
from whowhen.records import fault_kind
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
    if (found := ranking.read_ranking(text, question.named_steps(), question.asks_outcome)) is None:
        return None
    if found.candidates is None:
        return Answer(None, cause=OUTSIDE, failed=found.failed)
    if found.failed and not found.candidates:
        return Answer(None, cause="named no step of a run that it found to have failed", failed=True)
    option = found.candidates[0][0] - question.excerpt.start if found.candidates else None
    answer = Answer(option, candidates=found.candidates, fault=found.fault, failed=found.failed)
    if not question.with_reason:
        return answer
    return replace(answer, reason=found.reason, analysis=found.analysis, fix=found.fix)


def _read(question: Question, completion: Completion) -> Answer:
    text, agent = without_thinking(completion.text), None
    if question.kind == "title":
        title, fix = read_title(text)
        if completion.cause or not title:
            return Answer(None, cause=completion.cause or "unclear reply")
        return Answer(0, reason=title, fix=fix)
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
    if question.kind == "which_step" and not 0 <= option < len(question.excerpt.steps):
        return Answer(None, cause=OUTSIDE)
    reason = read_text(text, "reason") if question.with_reason else None
    if question.kind == "why":
        return Answer(option, reason=reason or " ".join(text.split()))
    if question.kind == "rank":  # It gave one step where a ranking was asked for.
        if (step := option + question.excerpt.start) not in question.named_steps():
            return Answer(None, cause=OUTSIDE)
        return Answer(option, candidates=((step, ranking.UNSTATED),), fault="other", reason=reason)
    spoke = any(step.agent == agent for step in question.excerpt.steps)
    answer = Answer(option, agent if spoke else None, reason=reason)
    if FAULT not in question.keys:
        return answer
    analysis, fault, fix = (read_text(text, field) for field in ("analysis", "fault", "fix"))
    analysis = analysis or thought_of(completion.text)
    return replace(answer, reason=analysis, analysis=analysis, fault=fault and fault_kind(fault), fix=fix)


def _failure(question: Question, completion: Completion) -> str | None:
    """Return why a reply leaves its question open, or None if it is an answer or a refusal."""
    cause = _read(question, completion).cause
    return None if cause in (REFUSED, FLAGGED) else cause


def _is_lasting(question: Question, completion: Completion) -> bool:
    """Whether asking again would only bring the same. An unclear or empty reply may be chance."""
    if completion.cause in (CUT_OFF, FLAGGED):
        return True
    return completion.paid and not _failure(question, completion)


class RemoteResponder:
    """Without `send`, replies come only from the cache and the ledger's batch files."""

    def __init__(
        self, remote: Remote, cache: Path, ledger: Ledger, send: Callable[[Request], Completion] | None
    ) -> None:
        make_folder(cache)
        self.remote, self.cache, self.ledger, self.send = remote, cache, ledger, send
        self._warned = False

    def _path(self, request: Request) -> Path:
        """Name a reply by how it was really sampled. An option that is not used is no part of the name."""
        key: list[object] = [self.remote.address, request.model, request.max_tokens, request.messages]
        if sampling := request.sampling():
            key += [sampling, request.sample]
        return self.cache / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json"

    def _cached(self, question: Question, request: Request) -> Completion | None:
        try:
            completion = Completion(**json.loads(self._path(request).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return completion if _is_lasting(question, completion) else None

    def _keep(self, question: Question, request: Request, completion: Completion) -> None:
        if _is_lasting(question, completion):
            write_json(self._path(request), asdict(completion))

    def _from_batch(self, question: Question, request: Request, tokens: int) -> Completion:
        batched, given = self.ledger.replies.as_batched(request), self.ledger.replies.get(request)
        usable = [completion for completion in given if not _failure(question, completion)]
        # One that was cut off is not kept, since nothing shows what --max-tokens its batch had.
        if whole := next((completion for completion in usable if completion.cause != CUT_OFF), None):
            self._keep(question, batched, whole)
            return whole
        if cached := self._cached(question, request) or self._cached(question, batched):
            return cached
        if usable:
            return usable[0]
        self.ledger.want(self.remote.service, batched, tokens)
        return given[0] if given else Completion(cause=NO_REPLY, paid=False)

    def _complete(self, question: Question, request: Request, tokens: int) -> Completion:
        if self.send is None:
            return self._from_batch(question, request, tokens)
        if cached := self._cached(question, request):
            return cached
        try:
            completion = self.send(request)
        except ParameterError as error:
            return self._complete(question, request.without(error.parameters), tokens)
        self._keep(question, request, completion)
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
        form = None
        if question.kind == "rank":
            form = ranking.response_format(question.with_reason, question.asks_outcome)
        chosen = remote.sampling.parameters()
        request = Request(remote.model, prompt.messages, remote.max_tokens, chosen, form, number)
        completion = self._complete(question, request, len(prompt.ids))
        shortened = self._was_cut(prompt, completion)
        self.ledger.count(_failure(question, completion), completion.paid)
        return replace(
            _read(question, completion),
            tokens=completion.tokens or (len(prompt.ids) if completion.paid else 0),
            reply_tokens=completion.reply_tokens if completion.paid else 0,
            shortened=shortened,
        )

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        count = 1 if question.kind in ("why", "title") else self.remote.sampling.samples
        return voted([self._sample(question, prompt, number) for number in range(count)], question)
