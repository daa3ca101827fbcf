"""Logs and attributions as one offline HTML page, on which a person can also label the logs."""

import base64
import hashlib
import math
import os
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from whowhen.data_prep.records import steps_digest
from whowhen.errors import InputError
from whowhen.files import write_bytes
from whowhen.report.text import blame_counts, printable
from whowhen.trajectory import Attribution, Trajectory, same_agent

_SIGNATURE = b"<!doctype html>\n<!-- A whowhen page, which whowhen may replace. -->\n"
# Joined into one script, so each may use what an earlier one defines.
_SCRIPTS = ("dom.js", "marks.js", "search.js", "timeline.js", "steps.js", "details.js", "list.js", "main.js")


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path}: can't write the page ({error.strerror}). Give --html a file in a folder that exists "
        "and that you can write to."
    )


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def check_page_path(path: Path) -> None:
    """Refuse a place where the page can't go, or where it would replace anything but an earlier page."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: a folder. Give --html a file, such as {path / 'runs.html'}.")
        if os.path.lexists(path) and not _is_page(path):
            raise InputError(f"{path}: already exists, and is not a whowhen page. Give --html another name.")
        # Named like the scratch file of `write_bytes`, so that too long a name fails here too.
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", suffix=".partial").close()
    except OSError as error:
        raise _unwritable(path, error) from None


def _shown(text: str | None) -> str:
    return printable(text or "")


def _answer(log: Trajectory, answer: Attribution) -> dict[str, Any]:
    taker = None if answer.step is None else log.steps[answer.step].agent
    return {
        "strategy": answer.strategy,
        "step": answer.step,
        "agent": _shown(answer.agent),
        "blamesOther": bool(answer.agent and taker and not same_agent(answer.agent, taker)),
        "reason": _shown(answer.reason),
        "cause": _shown(answer.cause),
        # JSON has no NaN, and one would blank the whole page.
        "scores": [round(s, 6) if math.isfinite(s) else 0 for s in answer.scores] if answer.scores else None,
        "others": [step for step in answer.suspects or () if step != answer.step],
        "unfamiliar": bool(answer.unfamiliar),
        "shortened": bool(answer.shortened and answer.tokens),
    }


def _run(log: Trajectory, answer: Attribution | None) -> dict[str, Any]:
    """Only what the page shows or exports. `id` and `agents` are exported, so they alone stay unescaped."""
    lanes = {agent: lane for lane, agent in enumerate(dict.fromkeys(step.agent for step in log.steps))}
    label, fault = log.label, log.injection
    return {
        "id": log.id,
        "digest": steps_digest(log),
        "agents": list(lanes),
        "title": _shown(log.id),
        "lanes": [_shown(agent) for agent in lanes],
        "task": _shown(log.task),
        "steps": [
            {
                "lane": lanes[step.agent],
                "text": _shown(step.content.lstrip("\r\n").rstrip()),
                "note": _shown(step.note),
                "source": "" if step.source == str(number) else _shown(step.source),
            }
            for number, step in enumerate(log.steps)
        ],
        "label": label and {"step": label.step, "agent": _shown(label.agent), "reason": _shown(label.reason)},
        "synthetic": log.synthetic,
        "succeeded": log.succeeded,
        "injection": fault
        and {"kind": _shown(fault.kind), "origin": _shown(fault.origin), "verified": fault.verified},
        "answer": answer and _answer(log, answer),
    }


def _blame(agents: Sequence[str | None]) -> list[dict[str, Any]]:
    return [
        {
            "agent": _shown(name),
            "runs": [index for index, agent in enumerate(agents) if agent and same_agent(agent, name)],
        }
        for name, _ in blame_counts(agents)
    ]


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets").joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _render(logs: Sequence[Trajectory], answers: Sequence[Attribution] | None) -> str:
    if answers is None:
        runs = [_run(log, None) for log in logs]
        blamed = [log.label.agent if log.label else None for log in logs]
    else:
        runs = [_run(log, answer) for log, answer in zip(logs, answers, strict=True)]
        blamed = [answer.agent for answer in answers]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["hash"] = _hash
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("page.html.jinja")).render(
        data={"runs": runs, "blame": _blame(blamed)},
        attributed=answers is not None,
        scored=any(answer.scores for answer in answers or ()),
        style=_asset("page.css"),
        script="\n".join(map(_asset, _SCRIPTS)),
    )


def write_page(path: Path, logs: Sequence[Trajectory], answers: Sequence[Attribution] | None) -> None:
    """`answers` has one entry a log, or is None when no model was asked."""
    check_page_path(path)
    try:
        write_bytes(path, _SIGNATURE + _render(logs, answers).encode())
    except OSError as error:
        raise _unwritable(path, error) from None
