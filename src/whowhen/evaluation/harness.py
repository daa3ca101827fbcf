"""Get a model's predictions for some logs, beside those of its parts and its own baselines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from whowhen.evaluation.baselines import baseline_answers
from whowhen.evaluation.fusion import as_paid
from whowhen.evaluation.predictions import JUDGE, MODEL, OWN, Prediction, Systems
from whowhen.models.joined import FusedModel
from whowhen.models.model import AnswerStore, Model, answer_all
from whowhen.records import Attribution, Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.progress import progress


def _answers(
    model: Model, logs: Sequence[Trajectory], strategies: Sequence[str], store: AnswerStore
) -> list[Attribution]:
    """Return all the answers on every rank. The ranks share the work."""
    places = {logs[place].id: place for place in ranks.own_share([len(log.steps) for log in logs])}
    own = defaultdict(list)
    with closing(answer_all(model, [logs[place] for place in places.values()], strategies, store)) as answers:
        for log, answer in progress(model.name, answers, len(places) * len(strategies)):
            own[places[log.id]].append(answer)
    return [answer for of_log in ranks.all_shares(own) for answer in of_log]


def has_own_baselines(model: Model) -> bool:
    """Whether the model is an adapter, which stores baselines that were fitted on its training logs."""
    return model.manifest is not None and model.parts()[0].name != "evidence"


def predict(
    model: Model,
    logs: Sequence[Trajectory],
    strategies: Sequence[str],
    kept: Path,
    others: Mapping[str, Model] | None = None,
) -> Systems:
    """Return each system's predictions. The folder `kept` stores answers, so that a rerun can resume."""
    store, manifest = AnswerStore(kept), model.manifest
    if isinstance(model, FusedModel):
        model.unfused = {}
    answers = {MODEL: _answers(model, logs, strategies, store)}
    if isinstance(model, FusedModel) and model.unfused:
        answers[OWN] = [model.unfused[log.id][0] for log in logs]
        answers[JUDGE] = [as_paid(model.unfused[log.id][1]) for log in logs]
    for name, other in {**model.ablations(), **(others or {})}.items():
        answers[name] = _answers(other, logs, strategies, store)
    seed = manifest.seed if manifest else None
    masking, by_id = model.options.masking, {log.id: log for log in logs}
    systems = {
        name: [Prediction(masking.quotes(by_id[answer.id], answer), seed=seed) for answer in own]
        for name, own in answers.items()
    }
    if manifest and has_own_baselines(model):
        ranker = manifest.heads["ranker"]
        systems |= baseline_answers(ranker, manifest.step_counts, logs, strategies, None, manifest.seed)
    return systems
