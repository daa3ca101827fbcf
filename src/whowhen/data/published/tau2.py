"""tau2-bench: four agents on tau-bench's tasks, reworded and numbered anew.

A run's task is what the customer said first. The customer's hidden brief is never read.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen.data.published.data_set import DataSet, Facts, rows_in
from whowhen.logs.formats.frameworks.tau_bench import read_results
from whowhen.logs.run_fields import Origin, Remarks, from_run
from whowhen.records import Trajectory

# tau-bench's number of each airline task, matched by its users, reservations and wording.
_AIRLINE_NUMBERS = (
    49, 47, 46, 44, 40, 37, 36, 34, 32, 27, 17, 15, 14, 13, 8, 7, 6, 5, 2, 1, 0, 3, 4, 9, 10,
    11, 12, 16, 18, 19, 20, 21, 22, 23, 24, 25, 48, 26, 45, 28, 43, 29, 30, 31, 33, 35, 38, 39, 41, 42,
)  # fmt: skip
_DROPPED_RETAIL_NUMBER = 95  # it repeated task 93


def _task_id(domain: str, number: int) -> str:
    """Return the id that this task has in `tau-retail` or `tau-airline`."""
    if domain == "airline":
        return f"tau-airline-{_AIRLINE_NUMBERS[number]}"
    return f"tau-retail-{number if number < _DROPPED_RETAIL_NUMBER else number + 1}"


def _expected(task: Any) -> str:
    criteria = task["evaluation_criteria"]
    lines = [f"{own['name']}({json.dumps(own['arguments'])})" for own in criteria["actions"] or ()]
    lines = lines or ["Change nothing."]
    lines += [f"Tell the user: {fact}" for fact in criteria["communicate_info"] or ()]
    return "\n".join(lines)


def _read(path: Path, files: Sequence[Path]) -> Iterator[Trajectory]:
    (results,) = rows_in(path)
    domain = results["info"]["environment_info"]["domain_name"]
    expected = {task["id"]: _expected(task) for task in results["tasks"]}
    for run in read_results(results, str(path), Remarks()):
        log = from_run(run, Origin(run.place, path.name), Remarks())
        yield replace(
            log,
            task_id=_task_id(domain, int(log.task_id)),
            subset=f"tau2-{domain}",
            system="tau-retail",
            correct_answer=expected[log.task_id],
        )


def _data_set(domain: str, runs: int, labelled: int, checksums: dict[str, str]) -> DataSet:
    return DataSet(
        facts=Facts(
            name=f"tau2-{domain}",
            title=f"tau2-bench's {domain} runs of four agents",
            source="https://github.com/YGao2005/mtm-bench",  # has a gzipped copy of the published results
            revision="4cf606349eeb5a310cec8e9e405859c070c40e48",
            licence="MIT",
            runs=runs,
            labelled=labelled,
            labels="model-labelled: a ranking of steps and a reason",
        ),
        folder="tau2",
        read=_read,
        marks=(b"\x1f\x8b",),
        checksums={f"data/tau2/traces_{domain}_{agent}.json.gz": own for agent, own in checksums.items()},
        model_labelled=True,
    )


RETAIL = _data_set(
    "retail",
    runs=1824,
    labelled=467,
    checksums={
        "claude37sonnet": "040b963fb4da4650b22a025d04381e262e6c359e766b4736edb4aae09e985529",
        "gpt41": "cac70fbb9b96aba66560d3cefecacdc747a3424fcc1f3737ea574f6c2978a3ba",
        "gpt41mini": "3d4f24068b8c184e794a4f5c05408dddaefb5035564e53bba6493605a6058419",
        "o4mini": "418bbe052059204b5d5f4416a7a595dad6ee898dfe99284126ad9c4f772715ae",
    },
)

AIRLINE = _data_set(
    "airline",
    runs=800,
    labelled=352,
    checksums={
        "claude37sonnet": "a5410785415068235fa022f55dccd551588a101469c1d0d5ad39e06562cddfd2",
        "gpt41": "ed3856c506c313f5da58f46094c9e9ab9ab00674be75484c2aa56009228edf8d",
        "gpt41mini": "97f5ad7737d06fccf3ac3c4169acfff347f0696b87ba07efbe46ba19013dc766",
        "o4mini": "7fd238a07567dca9ec7a2ccb184cdd6d2628ee95c016ff9a7b122f482dc84bf2",
    },
)
