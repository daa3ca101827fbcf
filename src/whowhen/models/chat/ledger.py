"""One command's remote requests: whether they go through batch files, and how they fared."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

from whowhen.errors import InputError, listed
from whowhen.models.chat.batch import (
    SMALLEST_QUEUE,
    Line,
    Replies,
    custom_id,
    request_line,
    require_new,
    write_requests,
)
from whowhen.models.chat.completions import CUT_OFF, NO_REPLY, Request
from whowhen.models.chat.prompts import NO_ROOM

logger = logging.getLogger(__name__)


class Ledger:
    """Every remote model that is opened with the same `Options` shares it. End the command with `settle`.

    With `batch` or `replies` nothing is sent. With `batch`, the answers are only placeholders.
    """

    def __init__(
        self, batch: Path | None = None, replies: Sequence[Path] = (), batch_tokens: int | None = None
    ) -> None:
        if batch:
            require_new(batch)
        self.batch, self.offline = batch, bool(batch or replies)
        self.batch_tokens = batch_tokens
        self.replies = Replies(replies)
        self.settled = 0  # requests that need not be made again
        self.failures: Counter[str] = Counter()  # the others, by cause
        self._replied = False  # the model wrote something, even if it was of no use
        self._offered = self.replies.unused.total()
        self._wanted: dict[str, dict[str, Line]] = defaultdict(dict)  # by model and id
        self._lock = Lock()

    def count(self, failure: str | None, paid: bool = False) -> None:
        """Note how a request ended. `failure` is why it has no answer that a later command can use."""
        with self._lock:
            self._replied = self._replied or paid or not failure
            if failure:
                self.failures[failure] += 1
            else:
                self.settled += 1

    def want(self, service: str, request: Request, tokens: int) -> None:
        if self.batch:
            self._wanted[request.model][custom_id(request)] = Line(request_line(service, request), tokens)

    def _write(self, batch: Path) -> list[Path]:
        if not self._wanted:
            logger.info("No request is left, so %s was not written. Run this again without --batch.", batch)
            return []
        by_model = [list(lines.values()) for lines in self._wanted.values()]
        paths = write_requests(batch, by_model, self.batch_tokens)
        count = sum(map(len, by_model))
        tokens = sum(line.tokens for lines in by_model for line in lines)
        logger.info(
            "Wrote %s to %s, with about %s prompt tokens, and sent nothing.%s Run the batch, then this "
            "command with --replies FILE in place of --batch.",
            "1 request" if count == 1 else f"{count:,} requests",
            listed(list(map(str, paths))),
            f"{tokens:,}",
            f" Another {self.settled:,} have a reply already." if self.settled else "",
        )
        if tokens > SMALLEST_QUEUE and not self.batch_tokens:
            logger.info("If your account may queue fewer tokens, split the batch with --batch-tokens LIMIT.")
        return paths

    def settle(self, strict: bool = True, done: int = 0) -> list[Path]:
        """Write the batch's files, or say what is missing. If `strict`, no reply at all is an error.

        `done` counts the runs that were not asked about, because they have their answers from before.
        """
        if (unused := self.replies.unused.total()) and len(self.replies.unused) <= done:
            logger.info(
                "Passed over %d of the %d replies: %d runs are done already.", unused, self._offered, done
            )
        elif unused:
            logger.warning(
                "%d of the %d replies are to no request of this command. The model, the logs, the strategy "
                "and the options of the prompt must be those that --batch had.",
                unused,
                self._offered,
            )
        if self.replies.error and self.failures.keys() - {NO_REPLY}:
            logger.warning("The batch's first error: %s", self.replies.error)
        if self.batch:
            return self._write(self.batch)
        if failed := self.failures.total():
            causes = "; ".join(f"{cause} ({count})" for cause, count in self.failures.most_common())
            advice = f"{causes}. {self._cure()}"
            if strict and not self._replied:
                raise InputError(f"No request succeeded: {advice}")
            logger.warning(
                "%d of %d requests have no usable reply: %s", failed, failed + self.settled, advice
            )
        self.failures.clear()  # in Python, a loaded model serves many calls
        self.settled = 0
        return []

    def _cure(self) -> str:
        cures = []
        if NO_ROOM in self.failures:
            cures.append("Lower --max-tokens, or give the server a longer context.")
        if CUT_OFF in self.failures:
            cures.append("Raise --max-tokens for the replies that were cut off.")
        if self.offline:
            cures.append("Add --batch NEW_FILE to write the requests that are left.")
        elif self.failures.keys() - {NO_ROOM, CUT_OFF}:
            cures.append("The same command asks again for the requests that are left.")
        return " ".join(cures)
