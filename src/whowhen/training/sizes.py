"""How long a recipe's examples are, and how much of the logs' text they leave out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from whowhen.models.backbone.base_model import load_tokenizer
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import Prompt, prompt_ids
from whowhen.models.chat.questions import Question
from whowhen.models.generator import chat_cutter
from whowhen.recipe.settings import QuestionKind, Recipe
from whowhen.records import Excerpt, Trajectory
from whowhen.runtime.progress import progress
from whowhen.training.chat_rows import Row, chat_rows, training_prompt
from whowhen.training.examples import TrainingData


@dataclass(frozen=True)
class Size:
    """The length of one example."""

    log: Trajectory
    read: int  # tokens
    written: int = 0
    question: QuestionKind = "which_step"
    characters_cut: int = 0  # counted only for which_step, whose example is of the whole log

    @property
    def tokens(self) -> int:
        return self.read + self.written

    @property
    def targets(self) -> int:
        return self.written or 1


def cutter_for(recipe: Recipe) -> Cutter:
    return chat_cutter(recipe) if recipe.kind == "generator" else Cutter(load_tokenizer(recipe), recipe.input)


def whole_prompt(log: Trajectory, cutter: Cutter) -> Prompt:
    excerpt = Excerpt.of(log, cutter.settings.show_answer)
    return training_prompt(log, Question.of("which_step", excerpt, cutter.settings), cutter)


def prompt_tokens(row: Row, cutter: Cutter) -> int:
    """A row from a prepared folder comes without its counts, because it may have been edited."""
    return int(row.get("prompt_tokens") or len(prompt_ids(row["prompt"], cutter)))


def _classifier_sizes(data: TrainingData, cutter: Cutter) -> Iterator[Size]:
    for log in progress("Cutting logs", data.logs):
        # One log at a time, so that its lines are still in the cutter's cache below.
        (example,) = replace(data, logs=[log]).step_examples(cutter)
        excerpt, read = Excerpt.of(log, cutter.settings.show_answer), set(example.read)
        cut = cutter.task_line(excerpt).characters_cut
        for number, line in enumerate(cutter.step_lines(excerpt)):
            cut += line.characters_cut if number in read else len(log.steps[number].content)
        yield Size(log, example.tokens, characters_cut=cut)


def _generator_sizes(data: TrainingData, recipe: Recipe, cutter: Cutter) -> Iterator[Size]:
    for log in data.logs:
        for row in data.prepared[log.id] if log.id in data.prepared else chat_rows(log, recipe, cutter):
            if row["question"] != "which_step":
                cut = 0
            elif "prompt_tokens" in row:
                cut = row["characters_cut"]
            else:  # a row from a prepared folder has no counts
                cut = whole_prompt(log, cutter).characters_cut
            written = len(cutter.encode(row["completion"][-1]["content"])) + 1  # and the end of its turn
            yield Size(log, prompt_tokens(row, cutter), written, row["question"], cut)


def example_sizes(data: TrainingData, recipe: Recipe, cutter: Cutter) -> list[Size]:
    is_classifier = recipe.kind == "classifier"
    return list(_classifier_sizes(data, cutter) if is_classifier else _generator_sizes(data, recipe, cutter))


def tested_sizes(logs: Sequence[Trajectory], recipe: Recipe, cutter: Cutter) -> list[Size]:
    if recipe.kind == "classifier":
        return example_sizes(TrainingData(logs), recipe, cutter)
    prompts = ((log, whole_prompt(log, cutter)) for log in progress("Cutting test logs", logs))
    return [Size(log, len(prompt.ids), characters_cut=prompt.characters_cut) for log, prompt in prompts]


def supervised(sizes: Sequence[Size], recipe: Recipe) -> list[Size]:
    """Leave out the examples that only GRPO uses."""
    return [size for size in sizes if recipe.kind == "classifier" or size.question in recipe.sft.questions]


def of_whole_logs(sizes: Sequence[Size]) -> list[Size]:
    """Return each log's first example that holds all of it."""
    first: dict[str, Size] = {}
    for size in sizes:
        if size.question == "which_step":
            first.setdefault(size.log.id, size)
    return list(first.values())


def share_cut(sizes: Sequence[Size], recipe: Recipe) -> float:
    """Return the share of the logs' characters that these examples, one for each log, leave out."""
    total = 0
    for log in (size.log for size in sizes):
        total += len(log.task) + sum(len(step.content) for step in log.steps)
        if recipe.kind == "generator":
            total += len(log.error or "")
            if recipe.input.show_instructions:
                total += len(log.instructions or "")
    return sum(size.characters_cut for size in sizes) / max(1, total)
