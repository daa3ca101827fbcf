"""Read standard input as it arrives.

A line that holds whole runs is read at once. Messages, spans and long documents need the lines that follow,
so they wait for the end. If no line holds a run, the input is no stream, and the caller reads it as a file.
"""

import select
import sys
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedIOBase, BytesIO
from typing import cast

from whowhen.errors import InputError
from whowhen.logs.conversations import joined_conversations
from whowhen.logs.formats.producer import Placed
from whowhen.logs.formats.runs import format_name, is_turn
from whowhen.logs.formats.spans.traces import Traces
from whowhen.logs.formats.strays import note_strays
from whowhen.logs.formats.values import items, loose
from whowhen.logs.log_files import STDIN_NAME, STDIN_PLACE, documents_in, logs_in
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Remarks
from whowhen.logs.text_logs import HEAD, text_format
from whowhen.records import Trajectory
from whowhen.runtime.files import Unfinished, require_short, text_in, values_in

_BATCH_BYTES = 4 << 20
# A cut line such as `{"id":` and the run after it are still sound JSON together. A third line settles it.
_DOCUMENT_LINES = 3


class _NeedsOtherLines(Exception):
    """The value holds spans, and more spans of their traces may follow."""


def _has_more(stream: BufferedIOBase) -> bool:
    try:
        return bool(select.select([stream], [], [], 0)[0])
    except (OSError, ValueError):  # it has no file descriptor
        return False


def _arrivals() -> Iterator[bytes]:
    """Yield all the whole lines that have arrived, so that a fast producer's runs are answered together."""
    stream = cast(BufferedIOBase, sys.stdin.buffer)
    data, whole = bytearray(), 0
    while chunk := stream.read1(1 << 20):
        if b"\n" in chunk:
            whole = len(data) + chunk.rindex(b"\n") + 1
        data += chunk
        require_short(len(data) - whole, STDIN_PLACE)
        if whole and (len(data) >= _BATCH_BYTES or not _has_more(stream)):
            yield bytes(data[:whole])
            data, whole = data[whole:], 0
    yield bytes(data)


def _documents(data: bytes | bytearray, first_line: int) -> list[Placed]:
    text = text_in(data.rstrip(), f"{STDIN_PLACE}, line {first_line}")
    return [
        (value, f"{STDIN_PLACE}, line {line}") for line, value in values_in(text, STDIN_PLACE, first_line)
    ]


class Stream:
    def __init__(self, options: ReadOptions, remarks: Remarks) -> None:
        self.head = bytearray()  # the input up to its first run, or all of it if it has none
        self._options = replace(options, format=format_name(options.format))
        self._remarks = remarks
        self._ids: set[str] = set()
        self._speakers: dict[str, None] = {}
        self._pending: list[bytes] = []  # lines that are not whole JSON yet
        self._pending_size = 0
        self._number = 1  # of the first pending line
        self._waits_for_end = False
        self._turns: list[Placed] = []
        self._spans: list[Placed] = []

    def batches(self) -> Iterator[list[Trajectory]]:
        """Yield the runs as they arrive. Nothing is yielded before the first run."""
        for data in _arrivals():
            if not self._ids:
                self.head += data
                require_short(len(self.head), STDIN_PLACE)
                # A text log may quote a line of JSON that looks like a run.
                self._waits_for_end |= bool(text_format(self.head[:HEAD].decode(errors="replace")))
            logs = [log for line in BytesIO(data) for log in self._read_line(line)]
            if self._ids:
                yield logs
        logs = []
        while self._pending and not self._waits_for_end:
            logs += self._refuse_first_line()
        if self._ids:
            logs += self._read_rest()
            self._remarks.notes += self._options.unmatched(list(self._speakers))
            yield logs

    def _take_pending(self) -> list[bytes]:
        lines, self._pending, self._pending_size = self._pending, [], 0
        return lines

    def _read_line(self, line: bytes) -> list[Trajectory]:
        self._pending.append(line)
        self._pending_size += len(line)
        require_short(self._pending_size, STDIN_PLACE)
        if self._waits_for_end or (len(self._pending) > 1 and not line.strip()):
            return []
        try:
            documents = _documents(b"".join(self._pending), self._number)
        except Unfinished:
            self._waits_for_end = len([own for own in self._pending if own.strip()]) >= _DOCUMENT_LINES
            return []
        except InputError:
            return self._refuse_first_line()
        self._number += len(self._take_pending())
        return [log for document in documents for log in self._read_document(document)]

    def _refuse_first_line(self) -> list[Trajectory]:
        """Report the first pending line as broken, and read the others without it."""
        broken, *later = self._take_pending()
        with self._remarks.tolerated():
            _documents(broken, self._number)  # raises the message about this line alone
        self._number += 1
        return [log for line in later for log in self._read_line(line)]

    def _read_document(self, document: Placed) -> list[Trajectory]:
        if self._waits_for_end and not self._ids:
            return []
        if is_turn(document[0], self._options.format):
            self._turns.append(document)
        else:
            # Only Langfuse's `observations` are sure to be all the spans of their trace.
            observations = items(loose(document[0]).get("observations"))
            try:
                return self._logs([document], whole_traces=bool(observations))
            except _NeedsOtherLines:
                self._spans.append(document)
        if not self._ids:
            self._waits_for_end = True
        return []

    def _read_rest(self) -> list[Trajectory]:
        logs = []
        with self._remarks.tolerated():
            # Empty lines stand for those that were read, so that messages give the right line.
            rest = b"\n" * (self._number - 1) + b"".join(self._take_pending())
            for document in documents_in(None, self._remarks, rest):
                logs += self._read_document(document)
        if len(self._turns) > len(self._ids):
            logs += self._logs(self._turns)
        elif self._turns:  # as in a file, a few messages among runs are no run
            note_strays(self._turns, "run or span", self._remarks)
        if self._spans:
            logs += self._logs(self._spans)
        return logs

    def _logs(self, documents: list[Placed], whole_traces: bool = True) -> list[Trajectory]:
        def check_traces(traces: Traces) -> bool:
            if traces and not whole_traces:
                raise _NeedsOtherLines
            return False

        options, logs = self._options, []
        with self._remarks.tolerated():
            read = logs_in(
                documents, STDIN_PLACE, STDIN_NAME, None, options, self._remarks, check_traces, len(self._ids)
            )
            for found in joined_conversations([read])[0]:
                log = found.log
                if log.id in self._ids:  # the first of this id was answered, so it can't be renamed
                    log = replace(log, id=f"{log.id}@{found.origin.name}")
                self._ids.add(log.id)
                self._speakers |= dict.fromkeys(step.agent for step in log.steps)
                logs.append(options.applied(log))
        return logs
