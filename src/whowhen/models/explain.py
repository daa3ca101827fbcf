"""Have a chat model say why another model's step is wrong."""

import logging
from collections.abc import Callable
from dataclasses import replace

from whowhen.errors import InputError
from whowhen.models.chat_judge import ChatJudge
from whowhen.models.locate import Location
from whowhen.models.opening import Options, open_model
from whowhen.trajectory import Attribution, Excerpt, Trajectory

logger = logging.getLogger(__name__)


def open_explainer(location: Location, options: Options) -> Callable[[Trajectory, Attribution], Attribution]:
    opened = open_model(location, options)
    if not isinstance(judge := opened.judge, ChatJudge):
        raise InputError(
            f"{location.name}: a classifier writes no text. Give --explain a generator or chat model."
        )

    def explain(log: Trajectory, answer: Attribution) -> Attribution:
        if answer.step is None:
            return answer
        reply = judge.why(Excerpt.of(log, opened.settings.show_answer), answer.step)
        if not reply.reason:
            logger.warning("%s: %s gave no reason (%s).", log.id, opened.name, reply.cause or "empty reply")
        return replace(answer, reason=reply.reason or answer.reason, tokens=answer.tokens + reply.tokens)

    return explain
