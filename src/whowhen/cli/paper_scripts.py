"""Commands with the flags of the Who&When authors' inference.py and evaluate.py."""

import logging
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli import model_flags
from whowhen.data.sources import read_corpus
from whowhen.errors import InputError
from whowhen.evaluation.paper_files import block
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.runtime.files import make_folder, write_bytes
from whowhen.runtime.progress import progress
from whowhen.workflows.attribute import attribute, most_cost
from whowhen.workflows.score import score

logger = logging.getLogger(__name__)

_DEFAULT_FOLDER = "../Who&When/Algorithm-Generated"


def _hardware(device: str) -> dict[str, str]:
    if not (named := re.fullmatch(r"(auto|cpu|cuda)(?::(\d+))?", device.strip().lower())):
        raise InputError(f"--device: {device!r} is not a device. Use cpu, cuda or cuda:N.")
    if named[2]:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        index = int(named[2])
        os.environ["CUDA_VISIBLE_DEVICES"] = (
            "".join(visible.split(",")[index : index + 1]) if visible else named[2]
        )
    return {"device": named[1]}


def _subset_tag(is_handcrafted: str | None, subset: str | None) -> str:
    said = (is_handcrafted or str(subset == "Hand-Crafted")).strip().lower()
    if said not in ("true", "false"):
        raise InputError(f"--is_handcrafted: {is_handcrafted!r} is neither. Write True or False.")
    if subset == ("Algorithm-Generated" if said == "true" else "Hand-Crafted"):
        raise InputError(f"--is_handcrafted: is {is_handcrafted}, but the folder is {subset}. Change one.")
    return "handcrafted" if said == "true" else "alg_generated"


def inference(
    method: Annotated[str, typer.Option(help="all_at_once, step_by_step, binary_search or hybrid.")],
    model: Annotated[str, typer.Option(help="An alias such as gpt-4o or qwen-7b, or any MODEL.")],
    directory_path: Annotated[
        str, typer.Option("--directory_path", help="One subset's folder.")
    ] = _DEFAULT_FOLDER,
    is_handcrafted: Annotated[str | None, typer.Option("--is_handcrafted", metavar="True|False")] = None,
    api_key: Annotated[str, typer.Option("--api_key")] = "",
    azure_endpoint: Annotated[str, typer.Option("--azure_endpoint")] = "",
    api_version: Annotated[str, typer.Option("--api_version")] = "",
    max_tokens: Annotated[int, typer.Option("--max_tokens", min=1)] = 1024,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "auto",
    show_answer: Annotated[bool, typer.Option("--show-answer/--hide-answer")] = True,
    reasons: model_flags.Reasons = None,
    prompt_tokens: model_flags.PromptTokens = None,
    concurrency: model_flags.Concurrency = Options.concurrency,
    dry_run: model_flags.DryRun = False,
) -> None:
    """Attribute each log in a folder, and write outputs/METHOD_MODEL_SUBSET.txt."""
    given = {"AZURE_OPENAI_ENDPOINT": azure_endpoint, "OPENAI_API_VERSION": api_version}
    given |= dict.fromkeys(("AZURE_OPENAI_API_KEY", "OPENAI_API_KEY"), api_key)
    os.environ.update({name: value.strip() for name, value in given.items() if value.strip()})
    options = Options(
        show_answer=show_answer,
        reasons=reasons,
        prompt_tokens=prompt_tokens,
        max_tokens=max_tokens,
        concurrency=concurrency,
        hardware=_hardware(device),
    )
    loaded = load(model, options)
    strategies, corpus = loaded.strategies([method]), read_corpus(directory_path)
    if len(set(corpus.files.values())) < len(corpus.logs):
        raise InputError(
            f"{directory_path}: its logs have no file names of their own. Pass one subset's folder."
        )
    tag = _subset_tag(is_handcrafted, corpus.logs[0].subset)
    if dry_run:
        model_flags.print_costs(most_cost(loaded, corpus.logs, strategies))
        return
    path = Path("outputs") / re.sub(r"[^\w.-]", "_", f"{strategies[0]}_{model}_{tag}.txt")
    if path.exists():
        raise InputError(f"{path}: already exists, and nothing is overwritten. Move it away.")
    if show_answer:
        logger.info(
            "The model is shown the correct answer, as in the paper's script. --hide-answer hides it."
        )
    answers = progress(model, attribute(loaded, corpus.logs, strategies), len(corpus.logs))
    text = "".join(block(corpus.files[answer.id], answer) for _, answer in answers)
    options.ledger.settle()
    make_folder(path.parent)
    write_bytes(path, text.encode())
    logger.info("Wrote %s", path)


def evaluate(
    eval_file: Annotated[Path, typer.Option("--eval_file", help="The file of predictions.")],
    data_path: Annotated[str, typer.Option("--data_path", help="One subset's folder.")] = _DEFAULT_FOLDER,
) -> None:
    """Score a file of predictions by exact match."""
    result = score(eval_file, read_corpus(data_path)).result
    print(f"Logs:           {result.n}")
    print(f"Agent Accuracy: {result.agent_accuracy:.2%}")
    print(f"Step Accuracy:  {result.step_accuracy:.2%}")
