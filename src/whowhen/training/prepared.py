"""Write a prepared folder: the logs, their folds, example data sets and a summary."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict

from whowhen.data.corpus import Corpus, data_hash, findings
from whowhen.data.folds import assign_folds
from whowhen.logs.folders import PREPARED_FILE, PREPARED_FORMAT
from whowhen.logs.run_fields import to_record
from whowhen.models.budget import Cutter
from whowhen.models.chat.templates import markup
from whowhen.recipe.settings import QUESTIONS, Recipe
from whowhen.records import Excerpt, Trajectory, label_of
from whowhen.runtime.files import new_folder, write_json, write_jsonl
from whowhen.runtime.progress import progress
from whowhen.training.questions import chat_examples, warn_of_reasons


def _step_example(log: Trajectory, cutter: Cutter) -> dict[str, Any]:
    excerpt, step = Excerpt.of(log, cutter.settings.show_answer), label_of(log).step
    return {
        "task": cutter.task_line(excerpt).text,
        "steps": [line.text for line in cutter.step_lines(excerpt)],
        "agents": [step.agent for step in log.steps],
        "labels": [int(number == step) for number in range(len(log.steps))],
        "windows": [
            {"input_ids": list(window.ids), "spans": [list(span) for span in window.spans]}
            for window in cutter.windows(excerpt)
        ],
    }


def cuts(logs: Sequence[Trajectory], cutter: Cutter) -> dict[str, int]:
    excerpts = [Excerpt.of(log, cutter.settings.show_answer) for log in logs]
    lines = [line for excerpt in excerpts for line in cutter.step_lines(excerpt)]
    return {
        "steps": len(lines),
        "steps_cut": sum(line.characters_cut > 0 for line in lines),
        "tasks_cut": sum(cutter.task_line(excerpt).characters_cut > 0 for excerpt in excerpts),
        "characters": sum(len(step.content) for log in logs for step in log.steps),
        "characters_cut": sum(line.characters_cut for line in lines),
    }


def prepare(
    corpus: Corpus, logs: Sequence[Trajectory], recipe: Recipe, cutter: Cutter, out: Path
) -> dict[str, Any]:
    """Make examples of `logs`, the labelled part of `corpus`, and return the summary."""
    with new_folder(out) as folder:
        splits = {seed: assign_folds(logs, recipe.protocol.folds, seed) for seed in recipe.protocol.seeds}
        if recipe.kind == "generator":
            warn_of_reasons(logs, cutter)
        first_split = splits[recipe.protocol.seeds[0]]
        rows: dict[str, list[dict[str, Any]]] = {name: [] for name in ("steps", *QUESTIONS)}
        for log in progress("Making examples", logs):
            about = {"id": log.id, "task_id": log.task_id, "fold": first_split[log.task_id]}
            rows["steps"].append(about | _step_example(log, cutter))
            for example in chat_examples(log, cutter.settings):
                prompt, excerpt = example.prompt(cutter), example.question.excerpt
                thought = example.thought(cutter)
                written = (thought and f"{markup(cutter).start}\n{thought}") + example.answer(cutter)
                rows[example.question.kind].append(
                    {
                        **about,
                        "prompt": prompt.messages,
                        "completion": [{"role": "assistant", "content": written}],
                        "first_step": excerpt.start,
                        "last_step": excerpt.end,
                        "prompt_tokens": len(prompt.ids),
                        "squeezed": prompt.squeezed,
                    }
                )
        Dataset.from_list(rows["steps"]).save_to_disk(folder / "steps")
        chat = {question: Dataset.from_list(rows[question]) for question in QUESTIONS if rows[question]}
        DatasetDict(chat).save_to_disk(folder / "chat")
        # Uncut, so that a recipe with another tokenizer or budget can use the folder too.
        write_jsonl(folder / "logs.jsonl", map(to_record, corpus.logs))
        manifest = {
            "format_version": PREPARED_FORMAT,
            "recipe": recipe.record(),
            "data_hash": data_hash(logs),
        }
        write_json(folder / PREPARED_FILE, manifest | {"folds": splits})
        summary = {
            "logs": len(corpus.logs),
            "labelled": len(logs),
            "tasks": len(first_split),
            **cuts(logs, cutter),
            "classifier_tokens": sum(len(w["input_ids"]) for row in rows["steps"] for w in row["windows"]),
            **{f"{question}_examples": len(rows[question]) for question in QUESTIONS},
            "prompts_squeezed": sum(row["squeezed"] for question in QUESTIONS for row in rows[question]),
            "notes": corpus.notes,
            "findings": findings(corpus.logs),
        }
        write_json(folder / "summary.json", summary)
    return summary
