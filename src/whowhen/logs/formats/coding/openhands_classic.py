"""The actions and observations of OpenHands, before its SDK."""

from whowhen.logs.formats.coding.turns import answered, asked, is_bad_exit, marked, notice, said
from whowhen.logs.formats.message_formats import Call, Message, chat
from whowhen.logs.formats.values import Fields, is_true, items, loose, pick, word
from whowhen.logs.run_fields import text_of

_BOOKKEEPING = {"null", "change_agent_state", "recall", "condensation_request", "start", "initialize"}
_NO_ARGUMENTS = {
    "thought",
    "blocking",
    "hidden",
    "confirmation_state",
    "is_confirmed",
    "security_risk",
    "keep_prompt",
    "impl_source",
    "include_extra",
    "kernel_init_code",
    "background",
    "return_axtree",
}


def fits(fields: Fields) -> bool:
    acts = isinstance(fields.get("action"), str) and isinstance(fields.get("args"), dict)
    observes = isinstance(fields.get("observation"), str) and "content" in fields
    return (acts != observes) and bool(fields.keys() & {"source", "message", "extras"})


def _call(event: Fields) -> Call:
    """As the model wrote it, where that was kept."""
    about, own_id = loose(event.get("toolcallmetadata")), word(event, "id")
    for choice in items(loose(about.get("modelresponse")).get("choices"))[:1]:
        for call in chat(loose(loose(choice).get("message"))).calls:
            if call.id == word(about, "toolcallid"):
                return call._replace(id=own_id)
    given = {key: item for key, item in event["args"].items() if key not in _NO_ARGUMENTS}
    given = {key: item for key, item in given.items() if item is not False and item not in (None, "")}
    return Call(own_id, word(about, "functionname") or word(event, "action") or "tool", text_of(given))


def _failed(event: Fields, extras: Fields) -> bool:
    code = pick(loose(extras.get("metadata")) | extras, "exitcode")
    return (
        word(event, "observation") in ("error", "user_rejected")
        or (is_bad_exit(code) and text_of(code) != "-1")  # which means that it is still running
        or is_true(extras.get("error"))
        or (word(event, "observation") in ("edit", "read") and word(event, "content").startswith("ERROR:"))
    )


def rules(event: Fields) -> list[str]:
    """Return the repository's and the user's rules, and the microagents, that a `recall` gave the agent."""
    extras = loose(event.get("extras")) if word(event, "observation") == "recall" else {}
    keys = ("repoinstructions", "conversationinstructions", "additionalagentinstructions")
    knowledge = [word(loose(own), "content") for own in items(extras.get("microagentknowledge"))]
    return [*(word(extras, key) for key in keys), *knowledge]


class ClassicEvents:
    def __init__(self) -> None:
        self.error = ""
        self._agents = ["agent"]  # each has delegated to the next
        self._calls: set[str] = set()
        self._users: set[str] = set()  # ids of the user's own commands
        self._delegated = False

    def _action(self, event: Fields) -> Message:
        kind, args = word(event, "action"), loose(event["args"])
        by_user, thought = word(event, "source").lower() == "user", word(args, "thought")
        if kind == "message":
            text = text_of(args.get("content")) + "\n[image]" * len(items(args.get("imageurls")))
            # A delegate is given its errand in the user's name.
            return asked("" if self._delegated else text) if by_user else said(text)
        if kind in ("system", "condensation"):
            return notice(word(args, "content", "summary"), "" if kind == "system" else "summary")
        if by_user:
            self._users.add(word(event, "id"))
            return asked(str(_call(event)), "shell")
        if kind in ("finish", "reject") and "toolcallmetadata" not in event:
            words = said(thought, word(args, "finalthought"), text_of(args.get("outputs") or None))
            return words if words.content else said(f"{kind}()")
        self._calls.add(word(event, "id"))
        is_argument = kind == "think" and "toolcallmetadata" in event
        return said("" if is_argument else thought, calls=[_call(event)])

    def _observation(self, event: Fields) -> Message:
        kind, extras, cause = word(event, "observation"), loose(event.get("extras")), word(event, "cause")
        text = text_of(event.get("content")) or text_of(extras.get("outputs") or None)
        if kind == "agent_state_changed":
            if word(extras, "agentstate") == "error":
                self.error = word(extras, "reason") or "error"
            elif word(extras, "agentstate") == "running":
                self.error = ""
            return notice("")
        if kind == "delegate" and len(self._agents) > 1:
            self._agents.pop()
        if cause and cause in self._users:
            return asked(text, "shell")
        if kind in ("error", "condense") and cause not in self._calls:
            return notice(text, "error" if kind == "error" else "summary")
        return answered(
            cause, "" if cause in self._calls or kind == "delegate" else kind, text, _failed(event, extras)
        )

    def turns(self, event: Fields, where: str) -> list[Message]:
        acts = isinstance(event.get("action"), str) and isinstance(event.get("args"), dict)
        kind = word(event, "action" if acts else "observation")
        if kind in _BOOKKEEPING:
            return []
        turn = self._action(event) if acts else self._observation(event)
        turns = marked([turn], word(event, "id") or where, self._agents[-1])
        if acts:
            self._delegated = kind == "delegate" or (self._delegated and kind == "system")
        if acts and kind == "delegate":
            self._agents.append(word(loose(event["args"]), "agent") or "delegate")
        return turns
