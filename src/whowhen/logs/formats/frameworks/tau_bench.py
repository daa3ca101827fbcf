"""The results of tau-bench and tau2-bench.

Their scenarios and reward details hold the correct actions, so the task is what the user said first.
"""

from collections.abc import Iterator
from dataclasses import replace

from whowhen.errors import InputError
from whowhen.logs.formats.frameworks.entries import objects, with_steps
from whowhen.logs.formats.message_formats import Message, chat
from whowhen.logs.formats.messages import read_messages
from whowhen.logs.formats.producer import Objects, run_of
from whowhen.logs.formats.values import Fields, is_true, items, loose, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

_ORDINARY_ENDS = ("", "user_stop", "agent_stop")


def _read_trial(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    said = read_messages(items(fields["traj"]), place, None, remarks)
    error = error_text(loose(fields.get("info")).get("error"))
    return with_steps([Run(value, tuple(said.steps), place, said.first_request(), error=error)], remarks)


def _spoken(ticks: list[Fields]) -> list[Fields]:
    """A voice run's messages. A turn lasts until its speaker calls a tool, or only the other speaks."""
    messages: list[Fields] = []
    speaking: dict[str, list[str]] = {}
    for index, tick in enumerate(ticks):
        said = {side: text_of(loose(tick.get(f"{side}chunk")).get("content")) for side in ("agent", "user")}
        for side, role in (("agent", "assistant"), ("user", "user")):
            if said[side]:
                if side not in speaking:
                    speaking[side] = []
                    messages.append({"role": role, "pieces": speaking[side], "tick": index})
                speaking[side].append(said[side])
            calls = items(tick.get(f"{side}toolcalls"))
            if calls or (not said[side] and any(said.values())):
                speaking.pop(side, None)
            messages += [{"role": role, "toolcalls": calls, "tick": index}] if calls else []
            messages += [loose(own) | {"tick": index} for own in items(tick.get(f"{side}toolresults"))]
    return [own | {"content": "".join(own["pieces"])} if "pieces" in own else own for own in messages]


def _messages(said: list[Fields]) -> Iterator[tuple[Message, bool]]:
    """Each with whether it failed."""
    for index, outer in enumerate(said):
        for own in [loose(inner) for inner in items(outer.get("toolmessages"))] or [outer]:
            message = chat(own | {"role": word(own, "role") or "assistant", "toolcallid": own.get("id")})
            message.source = word(outer, "tick") or str(index)
            yield from ((turn, is_true(own.get("error"))) for turn in message.split())


def _simulation(value: Fields, place: str) -> Run:
    fields = loose(value)
    said = objects(fields.get("messages"), place, "message") or _spoken(
        objects(fields.get("ticks"), place, "tick")
    )
    messages, end = list(_messages(said)), word(fields, "terminationreason")
    cause = error_text(loose(fields.get("info")).get("error"))
    reward = loose(fields.get("rewardinfo")).get("reward")
    run = run_of(
        (message for message, _ in messages),
        place,
        {"reward": reward} | {key: item for key, item in value.items() if key != "policy"},
        error="" if end.lower() in _ORDINARY_ENDS else ": ".join(filter(None, (end, cause))),
        instructions=word(fields, "policy"),
    )
    # A failed result opens with "Error:", and gets no mark: labels know these runs by their text.
    flags = (failed for _, failed in messages)
    steps = (
        replace(step, failed=True) if failed else step for step, failed in zip(run.steps, flags, strict=True)
    )
    return replace(run, steps=tuple(steps))


def with_info(run: Run, results: Fields) -> Run:
    """Add what the results say of all their runs."""
    info = loose(results.get("info"))
    environment = loose(info.get("environmentinfo"))
    meta = {
        "domain": environment.get("domainname"),
        "model": loose(info.get("agentinfo")).get("llm"),
        "user_model": loose(info.get("userinfo")).get("llm"),
    }
    return replace(run, instructions=run.instructions or word(environment, "policy"), meta=meta)


def is_header(fields: Fields) -> bool:
    """Whether this is the results.json of the folder form, whose runs are in simulations/."""
    is_ours = "tasks" in fields and "environmentinfo" in loose(fields.get("info"))
    return is_ours and not fields.get("simulations")


def _refuse_header(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    raise InputError(
        f"{place}: tau2-bench's results, without their runs. Pass the folder that also holds simulations/."
    )


def _is_simulation(fields: Fields) -> bool:
    return {"taskid", "terminationreason", "rewardinfo"} <= fields.keys() and bool(
        fields.keys() & {"messages", "ticks"}
    )


def _is_results(fields: Fields) -> bool:
    first = next(iter(items(fields.get("simulations"))), None)
    return _is_simulation(loose(first)) or {"info", "tasks", "simulations"} <= fields.keys()


def read_results(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    objects(fields["simulations"], place, "simulation")
    runs = (
        with_info(_simulation(own, f"{place}, simulations, item {index}"), fields)
        for index, own in enumerate(items(fields["simulations"]))
    )
    return with_steps(runs, remarks)


SHAPES = (
    Objects(lambda fields: {"taskid", "reward", "info", "traj"} <= fields.keys(), _read_trial),
    Objects(_is_results, read_results),
    Objects(is_header, _refuse_header),
    Objects(_is_simulation, lambda value, place, remarks: with_steps([_simulation(value, place)], remarks)),
)
