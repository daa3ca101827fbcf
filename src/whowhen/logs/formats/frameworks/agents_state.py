"""The OpenAI Agents SDK's run state, from Python or JavaScript."""

from collections.abc import Iterator
from dataclasses import replace

from whowhen.logs.formats.frameworks.entries import objects, with_steps
from whowhen.logs.formats.message_formats import Message, Result
from whowhen.logs.formats.messages import recognised
from whowhen.logs.formats.producer import Objects, run_of
from whowhen.logs.formats.values import Fields, is_true, items, loose, loose_key, word
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions

_NO_STEPS = ("tool_approval_item", "mcp_list_tools_item")  # a call once more, and a server's tools
_TOOL_ERROR = "An error occurred while running the tool"  # all that the SDK leaves of an exception


def _input(state: Fields, place: str) -> Iterator[Message]:
    given = state["originalinput"]
    if isinstance(given, str):
        yield Message("user", texts=[text_of(given)], source="original_input")
    for index, item in enumerate(objects(given, place, "input")):
        if message := recognised(item):
            yield replace(message, source=f"original_input.{index}")


def _generated(state: Fields, place: str) -> Iterator[Message]:
    # A hand-off's filter can drop generated items, but not the session's.
    made, kept = (objects(state.get(key), place, "item") for key in ("generateditems", "sessionitems"))
    key, found = ("session_items", kept) if len(kept) > len(made) else ("generated_items", made)
    for index, item in enumerate(found):
        if word(item, "type") in _NO_STEPS or not (message := recognised(loose(item.get("rawitem")))):
            continue
        agent = word(loose(item.get("agent") or item.get("sourceagent")), "name")
        results = [Result.of(*own, own.text.startswith(_TOOL_ERROR)) for own in message.results]
        yield replace(message, name=agent, results=results, source=f"{key}.{index}")


def _tripped(state: Fields) -> str:
    for side in ("input", "output"):
        for result in map(loose, items(state.get(f"{side}guardrailresults"))):
            if is_true(loose(result.get("output")).get("tripwiretriggered")):
                return f"The {side} guardrail {word(loose(result.get('guardrail')), 'name')} was tripped."
    return ""


def _prompts(state: Fields) -> Iterator[tuple[str, str]]:
    """JavaScript's state keeps each of the server's responses, which repeat the agent's instructions."""
    made = map(loose, items(state.get("generateditems")))
    agents = {word(loose(own.get("rawitem")), "id"): word(loose(own.get("agent")), "name") for own in made}
    for response in map(loose, items(state.get("modelresponses"))):
        ids = filter(None, (word(loose(own), "id") for own in items(response.get("output"))))
        agent = next(filter(None, map(agents.get, ids)), "assistant")
        yield agent, word(loose(response.get("providerdata")), "instructions")


def _read(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    state = loose(value)
    wrapper = {key: item for key, item in value.items() if loose_key(key) != "originalinput"}
    messages = [*_input(state, place), *_generated(state, place)]
    instructions = joined_instructions(_prompts(state))
    run = run_of(messages, place, wrapper, error=_tripped(state), instructions=instructions)
    return with_steps([run], remarks)


SHAPES = (Objects(lambda fields: {"originalinput", "generateditems"} <= fields.keys(), _read),)
