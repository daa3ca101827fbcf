"""How far two sets of labels agree, and how predictions fare against each. Accuracies are fractions."""

from collections.abc import Mapping, Sequence
from typing import Any

from whowhen.errors import InputError
from whowhen.evaluation.figures import AgainstLabels, Agreement
from whowhen.evaluation.metrics import accuracies, per_log
from whowhen.evaluation.predictions import Prediction
from whowhen.evaluation.scoring import by_strategy, paired, sections, tasks_of
from whowhen.records import Label, Trajectory, label_of, same_agent


def _accuracies(
    predictions: Sequence[Prediction], logs: Sequence[Trajectory], accepted: Mapping[str, Sequence[Label]]
) -> dict[str, Any]:
    pairs = paired(predictions, logs)
    hits = {
        "agent": [any(same_agent(a.agent or "", own.agent) for own in accepted[log.id]) for log, a in pairs],
        "step": [any(a.step == own.step for own in accepted[log.id]) for log, a in pairs],
    }
    means = {name: per_log(own, [log.id for log, _ in pairs]) for name, own in hits.items()}
    return accuracies({name: [own[log.id] for log in logs] for name, own in means.items()}, tasks_of(logs))


def agreement(
    systems: Mapping[str, Sequence[Prediction]], logs: Sequence[Trajectory], second: Mapping[str, Label]
) -> Agreement:
    """Compare two sets of labels on the logs that have both. A learning curve's last point is used."""
    *_, section = sections({"": list(logs)}, *systems.values())
    if not (both := [log for log in section.logs if log.id in second]):
        raise InputError("--second-labels: labels none of the logs that were predicted. Leave it out.")
    accepted = {
        "first": {log.id: [label_of(log)] for log in both},
        "second": {log.id: [second[log.id]] for log in both},
        "either": {log.id: [label_of(log), second[log.id]] for log in both},
    }
    return Agreement(
        n=len(both),
        same_step=sum(label_of(log).step == second[log.id].step for log in both),
        same_agent=sum(same_agent(label_of(log).agent, second[log.id].agent) for log in both),
        rows=[
            AgainstLabels(system=system, strategy=strategy, labels=name, **_accuracies(own, both, labels))
            for system, predictions in systems.items()
            for strategy, own in by_strategy(section.of(predictions)).items()
            for name, labels in accepted.items()
        ],
    )
