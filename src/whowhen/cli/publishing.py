"""Commands that hand an adapter to others."""

from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli.arguments import Out
from whowhen.reports.markup import markdown
from whowhen.workflows import publish as workflow

AdapterName = Annotated[
    str, typer.Argument(metavar="ADAPTER", help="A folder that `train` wrote, or an adapter's Hub id.")
]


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
    published = workflow.publish(
        adapter,
        repo,
        results=results,
        licence=licence,
        base_model=base_model,
        private=private,
        dry_run=dry_run,
        out=out,
    )
    print(markdown(["File"], ["Bytes"], ([name, f"{size:,}"] for name, size in published.sizes.items())))
    print(f"\nUploaded to {published.address}" if published.address else "\nA dry run: nothing was uploaded.")


def export(
    adapter: AdapterName,
    out: Out,
    dtype: Annotated[
        str,
        typer.Option(
            metavar="fp32|bf16", help="bf16 is half the size, but rounds away LoRA's smallest changes."
        ),
    ] = "fp32",
) -> None:
    """Merge a generator into its base, as one plain chat model that a server can load."""
    workflow.export(adapter, out, dtype)
