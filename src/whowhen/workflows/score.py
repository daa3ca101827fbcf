"""Score predictions that exist already: one set, or several side by side."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from whowhen.data.corpus import Corpus
from whowhen.data.sources import short_names
from whowhen.errors import InputError
from whowhen.evaluation.answers import Answers, read_answers, warn_of_missing
from whowhen.evaluation.figures import Agreement
from whowhen.evaluation.predictions import BASELINES, MODEL, family, predictions_of
from whowhen.records import Attribution, Label
from whowhen.reports.agreement import agreement_text
from whowhen.reports.tables import result_text, system_name, tables
from whowhen.runtime.files import new_folder, write_bytes, write_json
from whowhen.strategies import spelled
from whowhen.workflows.results import Result, leading, result_of

logger = logging.getLogger(__name__)

Predictions = str | PathLike[str] | Result | Iterable[Attribution | Mapping[str, Any]]


@dataclass(frozen=True)
class Scored:
    result: Result
    record: dict[str, Any]  # what `--json` prints


def _record(given: object) -> object:
    """Turn a prediction into plain JSON values. numpy's and torch's numbers have `tolist`."""
    fields = asdict(given) if isinstance(given, Attribution) else given
    if not isinstance(fields, Mapping):
        return fields
    return {key: value.tolist() if hasattr(value, "tolist") else value for key, value in fields.items()}


def score(
    given: Predictions, corpus: Corpus, strategy: str | None = None, second: Mapping[str, Label] | None = None
) -> Scored:
    """Score predictions. A result folder gets its whole table again, from its predictions."""
    logs = corpus.labelled()
    if isinstance(given, Result):
        given = given.folder or given.predictions
    folder = None
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        answers = read_answers(path, corpus, logs)
        folder = path if path.is_dir() else None
    else:
        predictions = predictions_of(enumerate(map(_record, given)), "predictions", "item")
        answers = read_answers(predictions, corpus, logs)
    from whowhen.evaluation.agreement import agreement
    from whowhen.evaluation.fusion import asking
    from whowhen.evaluation.results import rows_beside_baselines
    from whowhen.evaluation.scoring import by_substring, figures, paired

    own, tested = leading(answers.predictions, answers.logs, strategy)
    warn_of_missing(answers)
    exact, loose, strategy = figures(own, tested), by_substring(paired(own, tested)), own[0].answer.strategy
    for name, value in loose.items():
        if value > getattr(exact, name) + 1e-9:
            logger.warning(
                "%s: substring matching would raise the %s from %.1f%% to %.1f%%. These figures are exact.",
                answers.source,
                name.replace("_", " "),
                100 * getattr(exact, name),
                100 * value,
            )
    systems = answers.beside | {MODEL: answers.predictions}
    if metrics := answers.metrics:
        rows = rows_beside_baselines(metrics.system, systems, answers.logs)
        points = list(asking(systems, answers.logs, metrics.fusion.ask_below)) if metrics.fusion else []
        table = result_text(metrics.model_copy(update={"rows": rows, "asking": points}))
    else:
        rows = rows_beside_baselines("predictions", systems, answers.logs, corpus)
        table = tables(rows)
    ours = [row.record() for row in rows if row.is_result]
    record = {**exact.record(), "strategy": strategy, "by_substring": loose, "rows": ours}
    result = result_of(exact, strategy, answers.predictions, rows, table, folder, metrics)
    if not second:
        return Scored(result, record)
    agreed = agreement(
        {metrics.system if metrics else "predictions": answers.predictions}, answers.logs, second
    )
    result = replace(result, agreement=agreed, table=f"{table.rstrip()}\n\n{agreement_text(agreed)}")
    return Scored(result, record | {"agreement": agreed.record()})


def _named(results: Sequence[str]) -> dict[str, Path]:
    """Return the results by name. NAME=PATH gives a name, and any other is called by its path's end."""
    parts = [("", "", own) if Path(own).exists() or "=" not in own else own.partition("=") for own in results]
    paths = [Path(path).expanduser() for *_, path in parts]
    names = [name.strip() or short for (name, *_), short in zip(parts, short_names(paths), strict=True)]
    shown = [system_name(name) for name in (*names, *BASELINES)]
    if taken := [name for name in names if shown.count(system_name(name)) > 1]:
        raise InputError(f"{taken[0]!r} would name two rows. Give a result another name, as NAME=PATH.")
    return dict(zip(names, paths, strict=True))


def _shared_agreement(
    answers: Mapping[str, Answers], strategies: Sequence[str], second: Mapping[str, Label]
) -> Agreement:
    from whowhen.evaluation.agreement import agreement
    from whowhen.evaluation.comparison import shared_logs

    systems = {
        name: [p for p in own.predictions if not strategies or family(p.answer.strategy) in strategies]
        for name, own in answers.items()
    }
    return agreement(systems, shared_logs(answers), second)


def report(
    results: Sequence[str],
    corpus: Corpus,
    out: Path,
    strategies: Sequence[str] = (),
    second: Mapping[str, Label] | None = None,
    pooled: Sequence[str] = (),
) -> str:
    """Write the comparison into a new folder, and return its page."""
    logs = corpus.labelled()
    answers = {name: read_answers(path, corpus, logs) for name, path in _named(results).items()}
    for own in answers.values():
        warn_of_missing(own)
    from whowhen.evaluation.comparison import compare
    from whowhen.reports.comparison import write_page
    from whowhen.reports.sheets import disagreements_csv, figures_csv, latex_tables

    comparison = compare(answers, corpus, list(map(spelled, strategies)), pooled)
    agreed = _shared_agreement(answers, list(map(spelled, strategies)), second) if second else None
    with new_folder(out) as scratch:
        texts = {
            "report.md": write_page(comparison, scratch)
            + (f"\n{agreement_text(agreed)}\n" if agreed else ""),
            "report.tex": latex_tables(comparison),
            "report.csv": figures_csv(comparison),
            "disagreements.csv": disagreements_csv(comparison),
        }
        for name, text in texts.items():
            write_bytes(scratch / name, text.encode())
        write_json(
            scratch / "report.json", comparison.record() | ({"agreement": agreed.record()} if agreed else {})
        )
    logger.info("Wrote %s", out)
    return texts["report.md"]
