"""A run's `instructions`, from the system prompts that a reader found outside its steps."""

from collections.abc import Iterable


def joined_instructions(prompts: Iterable[tuple[str, str]]) -> str:
    """Join pairs of an agent and a system prompt. Where prompts differ, each is headed by its agents."""
    agents_of: dict[str, list[str]] = {}
    for agent, prompt in prompts:
        if text := prompt.strip():
            agents = agents_of.setdefault(text, [])
            if agent not in agents:
                agents.append(agent)
    if len(agents_of) == 1:
        return next(iter(agents_of))
    return "\n\n".join(f"For {', '.join(agents)}:\n{text}" for text, agents in agents_of.items())
