"""A remote model's answers, read from its text and kept on disk so that none is paid for twice."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from whowhen.data_prep.prompts import Messages, Prompt, Question
from whowhen.files import make_folder, write_json
from whowhen.models.chat_judge import Answer
from whowhen.models.endpoint import Completion, Endpoint
from whowhen.models.replies import (
    read_agent,
    read_reason,
    read_step,
    read_word,
    settled_part,
    without_thinking,
)


class RemoteResponder:
    def __init__(self, endpoint: Endpoint, cache: Path) -> None:
        make_folder(cache)
        self.endpoint = endpoint
        self.cache = cache

    def begin(self) -> None:
        """Requests share nothing."""

    def _complete(self, messages: Messages) -> Completion:
        request = [self.endpoint.address, self.endpoint.model, self.endpoint.max_tokens, messages]
        path = self.cache / f"{hashlib.sha256(json.dumps(request).encode()).hexdigest()}.json"
        try:
            return Completion(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            completion = self.endpoint.complete(messages)
        if completion.paid:
            write_json(path, asdict(completion))
        return completion

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        completion = self._complete(prompt.messages)
        text, agent = without_thinking(completion.text), None
        if completion.cause and question.kind != "why":
            text = settled_part(text)
        tokens = completion.tokens or len(prompt.ids) * completion.paid
        reason = read_reason(text) if question.with_reason else None
        if question.kind == "why":
            option, reason = 0 if text else None, reason or " ".join(text.split())
        elif question.words:
            option = read_word(text, question.words)
        else:
            option, agent = read_step(text), read_agent(text, question.excerpt.steps)
        if option is None:
            return Answer(
                None, cause=completion.cause or f"{'unclear' if text else 'empty'} reply", tokens=tokens
            )
        return Answer(option, agent, reason=reason, tokens=tokens)
