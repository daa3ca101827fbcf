"""The names of agents and tools, out of the names of spans and graph nodes."""

import re
from typing import Any

from whowhen.logs.formats.values import decoded, loose, word
from whowhen.logs.run_fields import text_of

# Parts of one agent's loop, and a framework's own plumbing.
_NO_AGENT = re.compile(
    r"(call_?)?(agent|model|llm|tools?)(_?node)?|model_request|(pre|post)_model_hook|.*\.(before|after)_\w+"
    r"|__\w+__|langgraph|runnable.*|llmchain|agentexecutor|.*outputparser|(agent ?)?workflow|.*workflow\.\w+"
    r"|invoke_agent|predict(_stream)?|(agent|run)\.[0-9a-f-]{36}|beeai-framework-main|iteration-[0-9]+",
    re.IGNORECASE,
)
# What instrumentors call an agent whose name they don't know.
PLACEHOLDER = re.compile(
    r"(openai |strands |default[ _]|unknown[ _])?agents?|unknown|default|none", re.IGNORECASE
)
_AROUND_AGENT = (
    re.compile(r"(?:agent_run|invoke_agent) \[(.+)\]"),
    re.compile(r"invoke_agent (.+)"),
    re.compile(r"(.+)\.(?:a?run|on_messages|on_messages_stream|_execute_core)"),
)
_AROUND_TOOL = re.compile(r"(?:running tool: |execute_tool |tool\.)(.+)")
_PRINTED_ROLE = re.compile(r"""\brole=(?:'([^'\n]{1,200})|"([^"\n]{1,200}))""")
_PRINTED_AGENT = re.compile(r"current_agent_name='([^'\n]{1,200})'\)")


def agent_named(*names: str) -> str:
    """The first of these that is an agent's name."""
    return next((name for name in names if name and not _NO_AGENT.fullmatch(name[:200])), "")


def agent_of_span(name: str, given: Any = None) -> str:
    """Without the operation. CrewAI names the span after a method, and prints the agent in its input."""
    if name.endswith("._execute_core"):
        printed = word(loose(decoded(given)), "agent")
        if role := _PRINTED_ROLE.search(printed):
            return (role[1] or role[2]).removesuffix("\\n").strip()
    inner = next((match[1] for around in _AROUND_AGENT if (match := around.fullmatch(name))), name)
    return agent_named(name) and agent_named(inner)


def agent_of_step(name: str, given: Any) -> str:
    """LlamaIndex names an agent only at the end of the printed event that its step was given."""
    match = name.endswith(".run_agent_step") and _PRINTED_AGENT.search(text_of(given)[-300:])
    return agent_named(match[1]) if match else ""


def tool_of_span(name: str) -> str:
    return match[1] if (match := _AROUND_TOOL.fullmatch(name)) else name


def graph_place(metadata: Any) -> tuple[str, tuple[str, ...]]:
    """The agent that LangGraph's metadata names, and the nodes that lead to it."""
    given = loose(decoded(metadata))
    # Langfuse's SDK sends each value as JSON text.
    fields = {
        key: decoded(given.get(key)) for key in ("langgraphnode", "langgraphcheckpointns", "lcagentname")
    }
    node = word(fields, "langgraphnode")
    # Each level of a namespace is a node's name, a colon and an id.
    levels = word(fields, "langgraphcheckpointns").split("|")
    outer = [level.partition(":")[0] for level in levels if ":" in level][:-1]
    return agent_named(node, word(fields, "lcagentname")), (*outer, node) if node else ()
