"""The folders that benchmark harnesses write: which of their files are runs, and what the others say.

Harbor keeps a trial's outcome beside its log, and tau2-bench's folder form keeps the policy there.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.frameworks.tau_bench import is_header, with_info
from whowhen.logs.formats.values import Fields, items, loose, word
from whowhen.logs.outcomes import verdict
from whowhen.logs.run_facts import scalars
from whowhen.logs.run_fields import Remarks, Run
from whowhen.runtime.files import read_json

_REWARD_FILES = ("verifier/reward.json", "verifier/reward.txt")  # in Harbor's order of priority
_OF_A_CLINE_TASK = {
    "ui_messages.json",
    "claude_messages.json",
    "context_history.json",
    "task_metadata.json",
    "delegation_metadata.json",
    "history_item.json",
    "settings.json",
    "checkpoints",
}
_OF_A_CHATDEV_PROJECT = {"ChatChainConfig.json", "PhaseConfig.json", "RoleConfig.json"}
_OF_A_JOB = {"config.json", "lock.json", "result.json", "job.log"}
_OF_A_TRIAL = {*_OF_A_JOB, "trial.log", "exception.txt", "verifier", "artifacts", "user-agent"}


@lru_cache(4)
def _version_of(path: Path, changed: int, size: int) -> Fields:
    """Cached, because each of a folder's thousands of runs asks for the same file.

    `changed` and `size` are only part of the cache's key, so that an edited file is read again.
    """
    return loose(read_json(path))


def _fields_in(path: Path) -> Fields:
    if not path.is_file():
        return {}
    status = path.stat()
    return _version_of(path.absolute(), status.st_mtime_ns, status.st_size)


def _whole_trial(folder: Path) -> Path:
    """A trial with several steps has steps/NAME/ for each."""
    return folder.parent.parent if folder.parent.name == "steps" else folder


def _is_trial(folder: Path) -> bool:
    """Whether Harbor wrote this for a trial, or for one step of a trial."""
    with suppress(InputError, OSError):  # what can't be read is reported as any other file is
        if (folder / "agent").is_dir() or (folder / "steps").is_dir():
            marked = any((folder / name).is_file() for name in ("trial.log", *_REWARD_FILES))
            return marked or "trialname" in _fields_in(_whole_trial(folder) / "result.json")
    return False


def _is_agents_folder(folder: Path) -> bool:
    return folder.name == "agent" and _is_trial(folder.parent)


def without_bookkeeping(folder: Path, entries: Sequence[Path]) -> list[Path]:
    """Return those of a folder's entries that may hold runs."""
    names = {entry.name for entry in entries}
    unwanted: set[str] = set()
    if _is_trial(folder):
        # A trial that left no log keeps its result, so that a warning names it.
        has_log = "steps" in names or any((folder / "agent").glob("*"))
        unwanted = _OF_A_TRIAL if has_log else _OF_A_TRIAL - {"result.json"}
    elif "trajectory.json" in names and _is_agents_folder(folder.resolve()):
        # The rest is the agent's own copy of the same run, its settings and its requests.
        unwanted = {name for name in names if not name.startswith("trajectory")}
    elif names & _OF_A_JOB and any(map(_is_trial, entries)):
        unwanted = _OF_A_JOB
    elif "api_conversation_history.json" in names:
        unwanted = _OF_A_CLINE_TASK | {name for name in names if name.startswith("focus_chain_")}
    elif "ChatChainConfig.json" in names:
        unwanted = _OF_A_CHATDEV_PROJECT
    elif {"results.json", "simulations"} <= names:
        with suppress(InputError):
            unwanted = {"results.json"} if is_header(_fields_in(folder / "results.json")) else set()
    return [entry for entry in entries if entry.name not in unwanted]


def _rewards(trial: Path, result: Fields) -> dict[str, Any]:
    stated = loose(result.get("verifierresult")).get("rewards")
    for path in (trial / name for name in _REWARD_FILES):
        if stated is None and path.is_file():
            stated = read_json(path)
    return scalars(stated if isinstance(stated, dict) else {"reward": stated})


def _with_trial(run: Run, trial: Path) -> Run:
    whole = result = _fields_in(_whole_trial(trial) / "result.json")
    if _whole_trial(trial) != trial:
        steps = map(loose, items(whole.get("stepresults")))
        result = next((own for own in steps if word(own, "stepname") == trial.name), {})
    rewards, raised = _rewards(trial, result), loose(result.get("exceptioninfo"))
    # Of several rewards with other names, any may be a count or a cost.
    succeeded = verdict(next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward"))
    error = ": ".join(filter(None, (word(raised, "exceptiontype"), word(raised, "exceptionmessage"))))
    return replace(
        run,
        succeeded=run.succeeded if succeeded is None else succeeded,
        error=error or run.error,
        started=run.started or whole.get("startedat"),
        meta={**run.meta, "task_name": whole.get("taskname"), **rewards},
    )


def with_files_beside(runs: Sequence[Run], path: Path, remarks: Remarks) -> list[Run]:
    """Add to the runs in `path` what their harness wrote about them in other files."""
    above = path.resolve().parents
    try:
        if folder := next(filter(_is_agents_folder, above), None):
            return [_with_trial(run, folder.parent) for run in runs]
        if above[0].name == "simulations" and is_header(header := _fields_in(above[1] / "results.json")):
            return [with_info(run, header) for run in runs]
    except InputError as error:
        remarks.notes.append(f"{error} Its runs were read without it.")
    return list(runs)
