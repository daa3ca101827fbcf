"""Spans as steps, without the history that every model call repeats."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from whowhen.logs.formats.message_formats import Call, Message, Result, role_of
from whowhen.logs.formats.messages import Conversation
from whowhen.logs.formats.spans.names import agent_named
from whowhen.logs.formats.spans.tree import Node
from whowhen.logs.run_fields import text_of
from whowhen.records import ERROR_MARK, is_flagged

_RELAYED = "For context:"  # how Google ADK opens another agent's turn


class Transcript:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.silent: list[str] = []
        self.repeated = 0  # how many steps are the first prompt's history, up to its last reply
        self._opened = False
        self._prefixes: dict[tuple[int, str, str], int] = {}  # a trie of the histories so far
        self._said: set[str] = set()
        self._calls: list[Call] = []  # of the latest reply
        self._results: list[str] = []  # since then

    def _add(self, message: Message, node: Node) -> None:
        self.conversation.add(replace(message, source=node.id))
        self._results += [result.text.removeprefix(ERROR_MARK).strip() for result in message.results]

    def _new_results(self, message: Message, fresh: bool, new: bool, calls: deque[Call]) -> Iterator[Result]:
        for result in message.results:
            if result.id or result.name:
                if (fresh or (new and result.id)) and self.conversation.awaits(result):
                    yield result
            elif fresh and calls:
                call = calls.popleft()
                if self.conversation.awaits(named := Result(call.id, call.name, result.text)):
                    yield named
            elif fresh and new and not self._calls and result.text.strip() not in self._said:
                yield result  # of code or a call that the reply wrote as text

    def _news(self, node: Node) -> Iterator[Message]:
        """What only this prompt records: the user's turns, and the results of tools that have no span."""
        history = [message for message in node.prompt if role_of(message) != "system"]
        replies = [index for index, message in enumerate(history) if role_of(message) == "assistant"]
        opening, prefix, calls = not self._opened, 0, deque(self._calls)
        for index, message in enumerate(history):
            key = prefix, role_of(message), message.content
            new = key not in self._prefixes
            prefix = self._prefixes.setdefault(key, len(self._prefixes) + 1)
            # Without an earlier reply, a user message is a prompt that the program wrote for this agent.
            answers = bool(replies) and index > replies[-1]
            text = key[2].strip()
            if message.results and role_of(message) != "assistant":
                for result in self._new_results(message, opening or answers, new, calls):
                    yield Message("tool", results=[result])
            elif role_of(message) == "assistant":
                if opening:
                    yield replace(message, name=agent_named(message.name) or node.agent)
            elif opening or (new and answers and text not in self._said and not text.startswith(_RELAYED)):
                yield message

    def add_prompt(self, node: Node) -> None:
        # Group chats hand one agent's reply, or the results of its tools, to the next as a user message.
        self._said.update([*self._results, "\n".join(self._results)])
        self._results = []
        for message in self._news(node):
            if message.content:
                self._add(message, node)
                if role_of(message) == "assistant":
                    self.repeated = len(self.conversation.steps)
        self._opened = True

    def add_reply(self, node: Node) -> None:
        turns = list(node.reply)
        if not turns or (node.span.error and turns[-1].results):
            turns.append(Message("assistant"))
        if node.span.error:
            turns[-1] = replace(turns[-1], texts=[*turns[-1].texts, f"{ERROR_MARK} {node.span.error}"])
        elif not node.reply and not node.span.finish:
            self.silent.append(node.id)
        if node.span.finish and not turns[-1].results:
            turns[-1] = replace(turns[-1], note=node.span.finish)
        self._calls = node.calls
        for turn in turns:
            self._said.add(turn.content.strip())
            self._add(replace(turn, name=node.agent or agent_named(turn.name)), node)

    def add_tool(self, node: Node) -> None:
        span = node.span
        result = node.result or Result(span.call_id, span.name, "")
        failed = bool(span.error) or is_flagged(result.text)  # the mark need not open the step
        if not self.conversation.awaits(result):
            lines = [str(Call("", span.name, text_of(span.input))), result.text]
            result = result._replace(text="\n".join(filter(None, lines)))
        elif node.result is None:
            return  # a later prompt may hold the result
        self._add(Message("tool", node.agent, results=[result], failed=failed), node)
