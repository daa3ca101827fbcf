"""Fuse a held-out result with rankings that exist already. No model is loaded, and nothing is sent."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from whowhen.data.corpus import Corpus
from whowhen.data.second_labels import labels_in_files
from whowhen.errors import InputError
from whowhen.evaluation.answers import Answers, read_answers
from whowhen.evaluation.figures import Fusion
from whowhen.evaluation.predictions import COMMONEST, RANKER, Prediction, read_systems, write_systems
from whowhen.logs.label_rows import is_prediction
from whowhen.logs.read_options import ReadOptions
from whowhen.masking.runs import Masking
from whowhen.models.chat_models import RemoteModel
from whowhen.models.model import answer_all
from whowhen.models.options import Options
from whowhen.records import Attribution, Candidates, Trajectory
from whowhen.runtime.files import new_folder, read_documents, require_unused
from whowhen.strategies import spread
from whowhen.workflows.results import Result, read_result, write_result

logger = logging.getLogger(__name__)


def _ranking(log: Trajectory, answer: Attribution, candidates: Candidates | None) -> Attribution:
    """Return the answer as a ranking, without its reason, which may quote the log."""
    if not candidates:
        return replace(answer, reason=None, evidence=None)
    if not any(share for _, share in candidates) or any(
        step not in range(len(log.steps)) or not 0 <= share <= 1 for step, share in candidates
    ):
        raise InputError(
            f"{log.id}, candidates: each needs a step of the log and a probability. Repair them."
        )
    return replace(
        answer,
        reason=None,
        evidence=None,
        candidates=candidates,
        scores=tuple(spread(candidates, len(log.steps))),
        suspects=answer.suspects or tuple(step for step, _ in candidates),
    )


def _rankings_in(
    path: Path,
    corpus: Corpus,
    labelled: Sequence[Trajectory],
    logs: Sequence[Trajectory],
    reading: ReadOptions,
) -> tuple[set[str], list[Attribution]]:
    """Return the names of the models that made a file's rankings, and the rankings."""
    by_id = {log.id: log for log in logs}
    if path.is_dir() or any(is_prediction(row) for _, row in read_documents(path)):
        read = read_answers(path, corpus, labelled)
        if not (answers := [p.answer for p in read.predictions if p.answer.strategy == "ranked"]):
            raise InputError(f"{path}: has no answer under `ranked`. Make it with --strategy ranked.")
        return {read.metrics.system if read.metrics else path.name}, [
            _ranking(by_id[own.id], own, own.candidates) for own in answers if own.id in by_id
        ]
    labels = {
        key: own for key, own in labels_in_files([path], corpus, reading).items() if own.by and key in by_id
    }
    return {str(own.by) for own in labels.values()}, [
        _ranking(
            by_id[key],
            Attribution(id=key, strategy="ranked", agent=own.agent, step=own.step, fault=own.fault),
            own.candidates or ((own.step, 1.0),),
        )
        for key, own in labels.items()
    ]


def _as_ranked(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Return those that score a whole log's steps, as answers under `ranked`."""
    for strategy in ("ranked", "all_at_once"):
        own = [p for p in predictions if p.answer.strategy == strategy]
        if any(p.answer.scores for p in own):
            return [replace(p, answer=replace(p.answer, strategy="ranked", candidates=None)) for p in own]
    return []


def _own_answers(result: Answers) -> list[Prediction]:
    if not result.metrics or result.metrics.folds is None or result.metrics.protocol.get("labels"):
        raise InputError(
            f"{result.source}: has no folds to fit the weights in. Pass a folder from `whowhen run`, by "
            "task or by system."
        )
    if result.metrics.fusion:
        raise InputError(f"{result.source}: is fused already. Pass the folder that `whowhen run` wrote.")
    if own := _as_ranked(result.predictions):
        return own
    raise InputError(f"{result.source}: has no `scores` under all_at_once. Run it with that strategy.")


def _with_prompt_sizes(rankings: dict[str, Attribution], logs: Sequence[Trajectory]) -> int:
    """Give our own prompt's size to the rankings that have no count of tokens, and say how many they are."""
    judge, _ = RemoteModel("openai", "judge", Options(masking=Masking(secrets=False))).dry()
    uncounted = [log for log in logs if rankings[log.id].candidates and not rankings[log.id].tokens]
    for log, sized in answer_all(judge, uncounted, ["ranked"]):
        rankings[log.id] = replace(
            rankings[log.id], tokens=sized.tokens, prompt_tokens=sized.tokens, reply_tokens=0
        )
    return len(uncounted)


def fuse(
    result: Path, paths: Sequence[Path], corpus: Corpus, reading: ReadOptions, out: Path, note: str | None
) -> Result:
    """Fuse a run's held-out scores with stored rankings. Only the logs that have a ranking are scored."""
    require_unused(out)
    labelled = corpus.labelled()
    read = read_answers(result, corpus, labelled)
    own, judges, rankings = _own_answers(read), set[str](), dict[str, Attribution]()
    for path in paths:
        names, answers = _rankings_in(path, corpus, labelled, read.logs, reading)
        if not answers:
            raise InputError(f"{path}: has no model's ranking of a log in {result}. Leave it out.")
        for answer in answers:
            if rankings.setdefault(answer.id, answer) != answer:
                raise InputError(f"{path}: ranks {answer.id!r} a second time. Pass one ranking for each log.")
        judges |= names
    logs, own = [log for log in read.logs if log.id in rankings], [p for p in own if p.answer.id in rankings]
    if len(tested := {(p.seed, p.fold) for p in own}) == len({p.seed for p in own}):
        raise InputError(
            f"{result}: its logs that have a ranking lie in one fold, so none is left to fit the weights on. "
            "Rank logs of other folds or systems."
        )
    rankings |= {log.id: Masking().quotes(log, rankings[log.id]) for log in logs}
    estimated = _with_prompt_sizes(rankings, logs)
    from whowhen.evaluation.fusion import fuse_held_out
    from whowhen.evaluation.results import measured

    systems, weights, overall = fuse_held_out(own, rankings, logs)
    if COMMONEST in read.beside:
        systems[COMMONEST] = [p for p in read.beside[COMMONEST] if p.answer.id in rankings]
    if ranker := [p for p in read.beside.get(RANKER, []) if p.answer.id in rankings]:
        systems[RANKER] = _as_ranked(ranker)
    before = read.metrics
    assert before
    fusion = Fusion(
        own=before.system,
        judge=", ".join(sorted(judges)),
        weights=overall.model_dump(),
        fold_weights=weights,
        estimated_tokens=estimated,
        unranked_logs=len(read.logs) - len(logs),
        note=note,
    )
    facts = before.model_dump(
        include={"logs_of_trained_tasks", "started_from", "plugins", "trained_on_model_labels"}
    )
    folds = [fold for fold in before.folds or () if (fold["seed"], fold["fold"]) in tested]
    with new_folder(out) as scratch:
        write_systems(scratch, systems)
        # Read back, because the files round the scores.
        metrics = measured("fused", read_systems(scratch), logs, before.recipe, fusion, folds=folds, **facts)
        write_result(scratch, metrics)
    logger.info("Wrote %s", out)
    return read_result(out, logs)
