"""Hand an adapter to others: on the Hub, or merged for a server."""

import logging
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from whowhen.errors import InputError
from whowhen.models.backbone.hub import hub_name
from whowhen.models.load import locate_adapter
from whowhen.runtime.files import new_folder, require_unused
from whowhen.runtime.jobs import ESTIMATE

logger = logging.getLogger(__name__)

# Recipes and vLLM write the long names.
_DTYPES = {"fp32": "float32", "float32": "float32", "bf16": "bfloat16", "bfloat16": "bfloat16"}


@dataclass(frozen=True)
class Published:
    sizes: dict[str, int]  # each file's bytes
    address: str | None  # None for a dry run


def _hub_id(flag: str, text: str) -> tuple[str, str | None]:
    if not (named := hub_name(text.strip())):
        raise InputError(f"{flag}: {text!r} is not a Hub id. Write OWNER/NAME.")
    return named


def publish(
    adapter: str,
    repo: str,
    *,
    results: Path | None,
    licence: str | None,
    base_model: str | None,
    private: bool,
    dry_run: bool,
    out: Path | None,
) -> Published:
    repo, revision = _hub_id("--repo", repo)
    if revision:
        raise InputError(f"--repo: names the revision {revision}, but uploads go to main. Write {repo}.")
    base = None if base_model is None else _hub_id("--base-model", base_model)
    licence_id = "unknown" if licence is None else licence.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", licence_id):
        raise InputError(f"--license: {licence!r} is not an id. Write one of the Hub's, such as apache-2.0.")
    if out:
        require_unused(out)
    folder = locate_adapter(adapter)
    if not results and (folder / ESTIMATE).is_dir():
        results = folder / ESTIMATE
    from whowhen.publishing.upload import require_token, upload

    if not dry_run:
        require_token(repo)
    from whowhen.publishing.staging import stage

    with ExitStack() as stack:
        staged = (
            stack.enter_context(new_folder(out)) if out else Path(stack.enter_context(TemporaryDirectory()))
        )
        stage(folder, staged, repo, licence_id, base, results)
        if licence is None:
            logger.warning(
                "The card's licence is `unknown`. Pass --license with one that the base's terms allow."
            )
        if not results:
            logger.warning(
                "The card says that the adapter was not evaluated. --results adds held-out figures."
            )
        sizes = {path.name: path.stat().st_size for path in sorted(staged.iterdir())}
        return Published(sizes, None if dry_run else upload(staged, repo, private))


def export(adapter: str, out: Path, dtype: str) -> None:
    if not (long_name := _DTYPES.get(dtype.strip().lower())):
        raise InputError(f"--dtype: an export can't be in {dtype!r}. Write fp32 or bf16.")
    require_unused(out)
    folder = locate_adapter(adapter)
    from whowhen.publishing.export import export_merged

    export_merged(folder, out, long_name)
    logger.info("Wrote %s", out)
