"""An output folder belongs to one job, so that the same command resumes there and no other can."""

import fcntl
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from whowhen import ranks
from whowhen.data_prep.corpus import data_hash
from whowhen.data_prep.records import digest
from whowhen.errors import InputError
from whowhen.files import check_format, make_folder, read_json, remove_partial, require_unused, write_json
from whowhen.recipe import Recipe, check_recipe
from whowhen.trajectory import Trajectory, label_of

RUN_FILE = "run.json"
RUN_FORMAT = 1
ESTIMATE = "estimate"  # a folder of cross-validated results, inside an adapter's
UNFINISHED = "unfinished"  # a folder of all that is needed only to resume


def training_job(recipe: Recipe, base_fingerprint: str, logs: Sequence[Trajectory]) -> dict[str, Any]:
    # The data hash leaves out the labels' reasons, which only a generator learns from.
    reasons = digest(repr([label_of(log).reason for log in logs])) if recipe.kind == "generator" else None
    return {
        "recipe": recipe.record(),
        "base_model": base_fingerprint,
        "data": data_hash(logs),
        "reasons": reasons,
    }


def require_own_or_unused(out: Path) -> None:
    if not (out / RUN_FILE).exists():
        require_unused(out)


def _difference(stored: Any, job: Any, keys: tuple[str, ...] = ()) -> str | None:
    """The first key whose values differ."""
    if not isinstance(stored, dict) or not isinstance(job, dict):
        return None if stored == job else ".".join(keys)
    found = (_difference(stored.get(key), job.get(key), (*keys, key)) for key in job | stored)
    return next(filter(None, found), None)


def _deciding(job: dict[str, Any], path: Path) -> dict[str, Any]:
    # Checked again, so that it gains the defaults of keys that are newer than the job.
    return job | ({"recipe": check_recipe(job["recipe"], str(path)).deciding()} if "recipe" in job else {})


def _claim(out: Path, job: dict[str, Any], held: ExitStack) -> None:
    path, job = out / RUN_FILE, {"format_version": RUN_FORMAT, **job}
    if not path.exists():
        require_unused(out)
        make_folder(out)
        write_json(path, job)
    stored = read_json(path)
    check_format(path, stored, RUN_FORMAT)
    if key := _difference(_deciding(stored, path), _deciding(job, path)):
        cause = "the logs or labels have changed" if key == "data" else "differs from this command's"
        raise InputError(
            f"{path}, key {key}: {cause}, and nothing is overwritten. Pass a new folder as --out."
        )
    try:
        fcntl.flock(held.enter_context(path.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{out}: another process is working here. Wait for it, or end it.") from None
    except OSError:
        pass  # Some cluster file systems have no locks.
    remove_partial(out)


@contextmanager
def claimed(out: Path, job: dict[str, Any]) -> Iterator[None]:
    """Start `job` in `out`, or make sure that the one there is this one."""
    existed = out.exists()
    with ExitStack() as held:
        ranks.on_first(lambda: _claim(out, job, held))
        if not all(ranks.gather((out / RUN_FILE).exists())):
            raise InputError(f"{out}: not every rank sees this folder. Put --out on a shared file system.")
        try:
            yield
        except InputError:
            # With no work to keep, the folder would only refuse the corrected command.
            if not ranks.index() and all(path == out / RUN_FILE or path.is_dir() for path in out.rglob("*")):
                (out / RUN_FILE).unlink()
                for folder in list(out.iterdir()) if existed else [out]:
                    shutil.rmtree(folder)
            raise


def remove_unfinished(out: Path) -> None:
    ranks.on_first(lambda: shutil.rmtree(out / UNFINISHED, ignore_errors=True))
