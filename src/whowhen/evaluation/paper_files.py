"""The text file that the Who&When authors' scripts write and score."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from whowhen.data.corpus import Corpus
from whowhen.errors import InputError, listed
from whowhen.evaluation.predictions import Prediction
from whowhen.logs.who_and_when import SUBSETS
from whowhen.models.chat.replies import read_agent, read_text, stated_step
from whowhen.records import Attribution, Trajectory
from whowhen.strategies import STRATEGIES

logger = logging.getLogger(__name__)

SUBSET_TAGS = dict(zip(("alg_generated", "handcrafted"), SUBSETS, strict=True))
_BLOCK = re.compile(r"^[ \t]*Prediction for ([^:\n]+\.json) *:", re.IGNORECASE | re.MULTILINE)
# Where the scripts turn to the next log. Its running commentary is no part of the block before it.
_NEXT_LOG = re.compile(r"^[ \t]*(?:={10,}|--- Analyzing File)", re.MULTILINE)
_MARKERS = re.compile(r"(prediction(?= for)|agent(?= name)|step(?= number)) ", re.IGNORECASE)


def is_upstream_file(path: Path, text: str) -> bool:
    return bool(_BLOCK.search(text)) or (path.suffix.lower() == ".txt" and not text.lstrip().startswith("{"))


def block(file: str, answer: Attribution) -> str:
    def inert(text: str) -> str:
        return _MARKERS.sub(r"\1-", " ".join(text.split()))

    lines = [f"Agent Name: {inert(answer.agent or '')}", f"Step Number: {answer.step}"]
    if answer.step is None:
        lines = [f"No answer: {answer.cause}"]
    elif answer.reason:
        lines.append(f"Reason for Mistake: {inert(answer.reason)}")
    return "\n".join([f"Prediction for {file}:", *lines, "", ""])


def covered(path: Path, corpus: Corpus, logs: Sequence[Trajectory]) -> list[Trajectory]:
    """Return the logs that the file is about. Both subsets have a 1.json, so its name must tell which."""
    subset = next((subset for tag, subset in SUBSET_TAGS.items() if tag in path.name.lower()), None)
    own = (
        [log for log in logs if log.subset == subset] if len({log.subset for log in logs}) > 1 else list(logs)
    )
    names = {corpus.files.get(log.id, "").lower() for log in own}
    if not own or "" in names or len(names) < len(own):
        raise InputError(
            f"{path}: names logs by their files, which {corpus.source} doesn't tell apart. "
            "Pass the one folder of JSON files that it was made from."
        )
    if subset and own[0].subset in set(SUBSETS) - {subset}:
        logger.warning("%s: its name says %s, but the data is %s.", path, subset, own[0].subset)
    return own


def read_blocks(path: Path, text: str, corpus: Corpus, logs: Sequence[Trajectory]) -> list[Prediction]:
    by_file = {corpus.files[log.id].lower(): log for log in logs}
    strategy = next((name for name in STRATEGIES if path.name.lower().startswith(name)), "unnamed")
    parts = _BLOCK.split(text)
    answers: dict[str, Attribution] = {}
    for file, body in zip(parts[1::2], parts[2::2], strict=True):
        log, reply = by_file.get(file.strip().lower()), _NEXT_LOG.split(body)[0]
        answer = Attribution(
            id=log.id if log else file,
            strategy=strategy,
            agent=read_agent(reply, log.steps if log else ()),
            step=stated_step(reply),
            reason=read_text(reply, "reason"),
        )
        first = answers.setdefault(answer.id, answer)
        if replace(first, reason=answer.reason) != answer:
            raise InputError(f"{path}: has two different predictions for {file}. Keep one.")
    if not answers:
        raise InputError(
            f"{path}: no line starts with `Prediction for NAME.json:`. Pass a file of predictions."
        )
    if unread := [corpus.files.get(key, key) for key, answer in answers.items() if answer.step is None]:
        logger.warning("%s: %d blocks name no single step (%s).", path, len(unread), listed(unread))
    return [Prediction(answer) for answer in answers.values()]
