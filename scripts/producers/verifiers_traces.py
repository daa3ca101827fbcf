"""Run verifiers 0.4 against a scripted model on loopback. The committed output is that of 0.4.0.

    unshare -rn sh -c 'ip link set lo up; python verifiers_traces.py FOLDER'

The model gets one task right and one wrong, and the API refuses the third. verifiers imports this
file too, as the taskset and the harness.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import verifiers.v1 as vf
from openai import AsyncOpenAI
from scripted_chat import serve

__all__ = ["TinsHarness", "TinsTaskset"]


class TinsData(vf.TaskData):
    answer: str


class TinsTask(vf.Task[TinsData]):
    @vf.reward(weight=1.0)
    async def correct(self, trace: vf.Trace) -> float:
        return float(trace.last_reply == self.data.answer)


class TinsTaskset(vf.Taskset[TinsTask, vf.TasksetConfig]):
    def load(self):
        return [
            TinsTask(
                TinsData(prompt=f"How many tins cover {area} m2?", system_prompt="Be brief.", answer=answer),
                self.config.task,
            )
            for area, answer in ((10, "2"), (20, "4"), (30, "6"))
        ]


class TinsHarness(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT, EXECUTES_CODE, NEEDS_CONTAINER = True, False, False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data, **_):
        client = AsyncOpenAI(base_url=endpoint, api_key=secret, max_retries=0)
        system, prompt = self.resolve_prompt(data)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        while True:
            reply = (await client.chat.completions.create(model=ctx.model, messages=messages)).choices[0]
            if not reply.message.tool_calls:
                return vf.ProgramResult(exit_code=0, stdout="", stderr="")
            result = {"role": "tool", "tool_call_id": reply.message.tool_calls[0].id, "content": "5 m2"}
            messages += [reply.message.model_dump(exclude_none=True), result]


def script(request):
    if request["messages"][-1]["role"] == "user":
        return "I will look.", ("coverage", {"paint": "white"})
    return None if "30 m2" in json.dumps(request) else ("2", None)


if __name__ == "__main__":
    here = Path(__file__)
    subprocess.run(
        [
            *(Path(sys.executable).with_name("vf-eval"), here.stem, "--env.agent.harness.id", here.stem),
            *("--env.agent.runtime.type", "subprocess", "--no-push", "--no-rich", "-c", "1"),
            *("-m", "scripted", "--client.base-url", serve(script), "--client.api-key-var", "KEY"),
            *("-o", sys.argv[1]),
        ],
        env=os.environ | {"KEY": "none", "PYTHONPATH": str(here.parent), "HOME": sys.argv[1]},
        timeout=90,
    )
