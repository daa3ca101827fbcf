"""AgentDojo's runs without an attack: assistants that use tools in four suites of tasks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from whowhen.data.published.data_set import DataSet, Facts, conversation, rows_in
from whowhen.logs.run_facts import error_text
from whowhen.records import Trajectory


def _read(path: Path, files: Sequence[Path]) -> Iterator[Trajectory]:
    (row,) = rows_in(path)
    run = conversation(row["messages"], path)
    yield Trajectory(
        id="/".join(path.absolute().with_suffix("").parts[-5:]),  # AGENT/SUITE/TASK/none/none
        task_id=f"agentdojo-{row['suite_name']}-{row['user_task_id']}",
        task=run.task,
        steps=run.steps,
        subset="agentdojo",
        succeeded=row["utility"],
        error=error_text(row["error"]) or None,
        meta={"model": row["pipeline_name"], "suite": row["suite_name"]},
    )


DATA_SET = DataSet(
    facts=Facts(
        name="agentdojo",
        title="AgentDojo's runs without an attack",
        source="https://github.com/sequrity-ai/agentdojo",
        licence="MIT",
        runs=2123,
        labelled=520,
        labels="model-labelled: a ranking of steps, an analysis and a fix",
    ),
    folder="agentdojo",
    read=_read,
    marks=(b'"suite_name"',),
    names=("none.json",),
    how_to_get=(
        "Clone github.com/sequrity-ai/agentdojo at 7ee80b4, keep the files "
        "runs/*/*/user_task_*/none/none.json"
    ),
    model_labelled=True,
)
