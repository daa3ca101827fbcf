"""One command's remote requests: whether they go through batch files, and how they fared."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

from whowhen.errors import InputError, listed
from whowhen.models.chat.batch import Replies, custom_id, request_line, require_new, write_requests
from whowhen.models.chat.completions import NO_REPLY, Completion, Request, is_passing

logger = logging.getLogger(__name__)


class Ledger:
    """Every remote model that is opened with the same `Options` shares it. End the command with `settle`.

    With `batch` or `replies` nothing is sent. With `batch`, the answers are only placeholders.
    """

    def __init__(self, batch: Path | None = None, replies: Sequence[Path] = ()) -> None:
        if batch:
            require_new(batch)
        self.batch, self.offline = batch, bool(batch or replies)
        self.replies = Replies(replies)
        self.answered = 0
        self.failures: Counter[str] = Counter()  # by cause
        self._offered = self.replies.unused.total()
        self._wanted: dict[str, dict[str, bytes]] = defaultdict(dict)  # by model and id
        self._lock = Lock()

    def count(self, completion: Completion) -> None:
        with self._lock:
            if completion.cause and is_passing(completion.cause):
                self.failures[completion.cause] += 1
            else:
                self.answered += 1

    def want(self, service: str, request: Request) -> None:
        if self.batch:
            line = request_line(service, request, self.replies.refused)
            self._wanted[request.model][custom_id(request)] = line

    def _write(self, batch: Path) -> list[Path]:
        if not self._wanted:
            logger.info("No request is left, so %s was not written. Run this again without --batch.", batch)
            return []
        paths = write_requests(batch, [list(lines.values()) for lines in self._wanted.values()])
        count = sum(map(len, self._wanted.values()))
        logger.info(
            "Wrote %s to %s, and sent nothing.%s Run the batch, then this command with --replies FILE in "
            "place of --batch.",
            "1 request" if count == 1 else f"{count:,} requests",
            listed(list(map(str, paths))),
            f" Another {self.answered:,} have a reply already." if self.answered else "",
        )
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
            cure = "Add --batch NEW_FILE to write" if self.offline else "The same command asks again for"
            advice = f"{causes}. {cure} the requests that are left."
            if strict and not self.answered:
                raise InputError(f"No request succeeded: {advice}")
            logger.warning("%d of %d requests have no reply: %s", failed, failed + self.answered, advice)
        return []
