"""Commands that hand an adapter to others. Each checks its arguments before it imports torch."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from whowhen.cli.arguments import Out
from whowhen.errors import InputError
from whowhen.files import new_folder, require_unused
from whowhen.jobs import ESTIMATE
from whowhen.models.hub import hub_name
from whowhen.models.locate import locate_adapter
from whowhen.report.tables import markdown

logger = logging.getLogger(__name__)

AdapterName = Annotated[
    str, typer.Argument(metavar="ADAPTER", help="A folder that `train` wrote, or an adapter's Hub id.")
]


def _hub_id(flag: str, text: str) -> tuple[str, str | None]:
    if not (named := hub_name(text.strip())):
        raise InputError(f"{flag}: {text!r} is not a Hub id. Write OWNER/NAME.")
    return named


def publish(
    adapter: AdapterName,
    repo: Annotated[str, typer.Option("--repo", metavar="ID", help="A new repository, as OWNER/NAME.")],
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Held-out figures for the card, from `run` or `eval`.")
    ] = None,
    licence: Annotated[
        str | None,
        typer.Option("--license", metavar="ID", help="As the Hub names it, such as apache-2.0 or llama3.1."),
    ] = None,
    base_model: Annotated[
        str | None, typer.Option(metavar="ID", help="The Hub id of a base that was a local folder.")
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Make the repository private.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files, and upload nothing.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the files in this new or empty folder.")
    ] = None,
) -> None:
    """Upload an adapter to the Hugging Face Hub, with its tokenizer and a model card."""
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
    from whowhen.publish.upload import require_token, upload

    if not dry_run:
        require_token(repo)
    from whowhen.publish.staging import stage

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
        sizes = [[path.name, f"{path.stat().st_size:,}"] for path in sorted(staged.iterdir())]
        done = (
            "A dry run: nothing was uploaded." if dry_run else f"Uploaded to {upload(staged, repo, private)}"
        )
    print(f"{markdown(['File'], ['Bytes'], sizes)}\n\n{done}")


def export(adapter: AdapterName, out: Out) -> None:
    """Merge a generator into its base, as one plain chat model that a server can load."""
    require_unused(out)
    folder = locate_adapter(adapter)
    from whowhen.publish.export import export_merged

    export_merged(folder, out)
    logger.info("Wrote %s", out)
