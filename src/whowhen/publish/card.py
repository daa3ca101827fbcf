"""The model card. Names from logs reach it only through the escaped tables and the YAML writer."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files

from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, StrictUndefined
from transformers import PreTrainedTokenizerBase

from whowhen.data_prep import who_and_when
from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.prompts import ANSWER_TOKENS, Question, prompt_for
from whowhen.models.manifest import Manifest
from whowhen.publish.evidence import Evidence
from whowhen.recipe import InputSettings, Recipe
from whowhen.report.text import printable
from whowhen.trajectory import Excerpt, Step

_SAMPLE_SUBSET = "sample"
_EXAMPLE = Excerpt("Add 2 and 2.", (Step("Solver", "2 + 2 = 5"), Step("Checker", "Agreed.")))


@dataclass(frozen=True)
class Listing:
    """How an adapter appears on the Hub."""

    repo: str
    licence: str
    base: str
    base_revision: str | None


def _eval_results(evidence: Evidence) -> list[EvalResult]:
    protocol = "the recipe, cross-validated" if evidence.cross_validated else "held-out tasks"
    results = []
    for figure in evidence.figures:
        public = figure.subset in who_and_when.SUBSETS
        name = "Who&When" if public else "Logs with synthetic failures" if evidence.synthetic else "Own logs"
        for what, value in (("agent", figure.agent_accuracy), ("step", figure.step_accuracy)):
            results.append(
                EvalResult(
                    task_type="other",
                    task_name="Failure attribution",
                    dataset_type=who_and_when.HUB_REPO if public else "custom",
                    dataset_name=name,
                    dataset_config=printable(" ".join(figure.subset.split())),
                    metric_type="accuracy",
                    metric_name=f"{what} accuracy, {figure.strategy} ({protocol})",
                    metric_value=round(value, 4),
                )
            )
    return results


def _has_who_and_when(subsets: Collection[str]) -> bool:
    return any(subset in subsets for subset in who_and_when.SUBSETS)


def model_card(
    listing: Listing,
    manifest: Manifest,
    recipe: Recipe,
    tokenizer: PreTrainedTokenizerBase,
    evidence: Evidence | None,
) -> str:
    generator, subsets = recipe.kind == "generator", manifest.step_counts.keys()
    tuned = bool(manifest.losses or manifest.rewards)
    metadata = ModelCardData(
        base_model=listing.base,
        base_model_relation="adapter",
        library_name="peft",
        license=listing.licence,
        datasets=[who_and_when.HUB_REPO] if _has_who_and_when(subsets) else None,
        pipeline_tag="text-generation" if generator else None,
        tags=[
            "whowhen",
            *["lora"] * tuned,
            "failure-attribution",
            *["synthetic-data"] * bool(manifest.synthetic_logs),
        ],
        model_name=listing.repo.partition("/")[2] if evidence else None,
        eval_results=_eval_results(evidence) if evidence else None,
    )
    question = Question("which_step", _EXAMPLE, recipe.input.ask_reason)
    # The default budgets leave the example whole.
    prompt = generator and prompt_for(question, Fitter(tokenizer, InputSettings())).messages[0]["content"]
    # Markdown, not HTML: the tables come escaped, and the rest is ours or checked.
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(files(__package__).joinpath("card.md.jinja").read_text("utf-8")).render(
        metadata=metadata.to_yaml(),
        listing=listing,
        manifest=manifest,
        recipe=recipe,
        generator=generator,
        evidence=evidence,
        tables=evidence and re.sub("^## ", "### ", evidence.tables, flags=re.MULTILINE),
        tuned=tuned,
        trained_on_who_and_when=_has_who_and_when(subsets),
        tested_on_who_and_when=evidence and _has_who_and_when([row.subset for row in evidence.figures]),
        trained_on_own_logs=bool(subsets - {*who_and_when.SUBSETS, _SAMPLE_SUBSET}),
        trained_on_sample=_SAMPLE_SUBSET in subsets,
        example=_EXAMPLE,
        prompt=prompt,
        answer_tokens=ANSWER_TOKENS,
    )
