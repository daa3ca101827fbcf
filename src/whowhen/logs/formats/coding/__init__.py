"""The transcripts of coding agents."""

from whowhen.logs.formats.coding import (
    aider,
    atif,
    claude_code,
    cline,
    cline_cli,
    codex,
    codex_exec,
    gemini_cli,
    gemini_stream,
    opencode,
    openhands,
    swe_agent,
)
from whowhen.logs.formats.producer import Producer

CODING_FORMATS: dict[str, Producer] = {
    "claude-code": claude_code.SHAPES,
    "codex": (*codex.SHAPES, *codex_exec.SHAPES),
    "gemini-cli": (*gemini_cli.SHAPES, *gemini_stream.SHAPES),
    "atif": atif.SHAPES,
    "swe-agent": swe_agent.SHAPES,
    "mini-swe-agent": swe_agent.MINI_SHAPES,
    "openhands": openhands.SHAPES,
    "cline": (*cline.SHAPES, *cline_cli.SHAPES),
    "opencode": opencode.SHAPES,
    "aider": aider.SHAPES,
}
