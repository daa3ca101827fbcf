"""The model card. Names from logs reach it only through the escaped tables and the YAML writer."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files

from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, StrictUndefined
from transformers import PreTrainedTokenizerBase

from whowhen.data.catalogue import FACTS, data_set_of, data_sets_of
from whowhen.data.published.data_set import Facts
from whowhen.data.sources import HUB_REPO
from whowhen.errors import InputError
from whowhen.evaluation.figures import measure_name
from whowhen.logs import who_and_when
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import answer_tokens, prompt_for
from whowhen.models.chat.questions import Question
from whowhen.models.manifest import MANIFEST_FILE, EarlierTraining, Manifest
from whowhen.publishing.evidence import Evidence
from whowhen.publishing.llama import LICENCE_FILE, NOTICE_FILE, LlamaTerms
from whowhen.recipe.settings import Recipe
from whowhen.records import FAULTS, Excerpt, Step
from whowhen.reports.markup import one_line, printable

logger = logging.getLogger(__name__)

_EXAMPLE = Excerpt("Add 2 and 2.", (Step("Solver", "2 + 2 = 5"), Step("Checker", "Agreed.")))


@dataclass(frozen=True)
class Listing:
    """How an adapter appears on the Hub."""

    repo: str
    licence: str
    base: str
    base_revision: str | None
    llama: LlamaTerms | None


def _eval_results(evidence: Evidence) -> list[EvalResult]:
    protocol = "the recipe, cross-validated" if evidence.cross_validated else "held-out tasks"
    results = []
    for figure in evidence.figures:
        public, measure = figure.subset in who_and_when.SUBSETS, measure_name([figure])
        name = "Who&When" if public else "Logs with synthetic failures" if evidence.synthetic else "Own logs"
        for what, value in (("agent", figure.agent_accuracy), ("step", figure.step_accuracy)):
            results.append(
                EvalResult(
                    task_type="other",
                    task_name="Failure attribution",
                    dataset_type=HUB_REPO if public else "custom",
                    dataset_name=name,
                    dataset_config=one_line(figure.subset),
                    metric_type=measure,
                    metric_name=f"{what} {measure}, {printable(figure.strategy or '')} ({protocol})",
                    metric_value=round(value, 4),
                )
            )
    return results


def _has_who_and_when(subsets: Collection[str]) -> bool:
    return any(subset in subsets for subset in who_and_when.SUBSETS)


def _data_sets(training: EarlierTraining | Manifest) -> list[Facts]:
    names = data_sets_of(training.step_counts) if training.data_sets is None else training.data_sets
    return [FACTS[name] for name in names if name in FACTS]


def _has_own_logs(training: EarlierTraining | Manifest) -> bool:
    if training.own_logs is None:
        return not all(map(data_set_of, training.step_counts))
    return training.own_logs > 0


def model_card(
    listing: Listing,
    manifest: Manifest,
    recipe: Recipe,
    tokenizer: PreTrainedTokenizerBase,
    evidence: Evidence | None,
) -> str:
    if any(earlier.recipe.get("protocol", {}).get("shuffle_text") for earlier in manifest.earlier):
        raise InputError(
            f"{MANIFEST_FILE}, key earlier: continued from a control, trained with protocol.shuffle_text. "
            "Publish an adapter that was trained without it."
        )
    trainings: list[EarlierTraining | Manifest] = [*manifest.earlier, manifest]
    generator = recipe.kind == "generator"
    named = {facts.name: facts for own in trainings for facts in _data_sets(own)}
    if unlicensed := [facts.title for facts in named.values() if not facts.licence]:
        logger.warning(
            "It was trained on data with no stated licence (%s). Ask its publishers before you share it.",
            ", ".join(unlicensed),
        )
    tuned = bool(manifest.tuned or manifest.rewards)
    tags = ["whowhen", "lora", "failure-attribution"] if tuned else ["whowhen", "failure-attribution"]
    if any(own.synthetic_logs for own in trainings):
        tags.append("synthetic-data")
    metadata = ModelCardData(
        base_model=listing.base,
        base_model_relation="adapter",
        library_name="peft",
        license=listing.licence,
        datasets=[HUB_REPO] if "who-and-when" in named else None,
        pipeline_tag="text-generation" if generator else None,
        tags=tags,
        model_name=listing.repo.partition("/")[2] if evidence else None,
        eval_results=_eval_results(evidence) if evidence else None,
    )
    question = Question.of("which_step", _EXAMPLE, recipe.input)
    asks = generator and not recipe.input.template  # a template is code, and is not run for a card
    prompt = asks and prompt_for(question, Cutter(tokenizer, recipe.input)).messages[0]["content"]
    # Markdown, not HTML: the tables come escaped, and the rest is ours or checked.
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(files(__package__).joinpath("card.md.jinja").read_text("utf-8")).render(
        metadata=metadata.to_yaml(),
        listing=listing,
        manifest=manifest,
        trainings=trainings,
        recipe=recipe,
        generator=generator,
        evidence=evidence,
        tables=evidence and re.sub("^## ", "### ", evidence.tables, flags=re.MULTILINE),
        tuned=tuned,
        trained_on_who_and_when="who-and-when" in named,
        tested_on_who_and_when=evidence and _has_who_and_when([row.subset for row in evidence.figures]),
        data_sets_in=_data_sets,
        named_sets=named.values(),
        unlicensed=unlicensed,
        trained_on_own_logs=any(map(_has_own_logs, trainings)),
        example=_EXAMPLE,
        question=question,
        faults=FAULTS,
        prompt=prompt,
        answer_tokens=answer_tokens(recipe.input),
        licence_files=(LICENCE_FILE, NOTICE_FILE),
    )
