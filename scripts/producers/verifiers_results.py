"""Run verifiers 0.1 against a scripted model on loopback. The committed output is that of 0.1.11.

    unshare -rn sh -c 'ip link set lo up; python verifiers_results.py FOLDER'

The model gets one task right and one wrong, after a call that raises. The API refuses the third.
"""

import json
import os
import sys
from pathlib import Path

import verifiers as vf
from datasets import Dataset
from scripted_chat import serve


def coverage(paint: str) -> str:
    """Say what one tin covers."""
    if paint != "white":
        raise ValueError(f"No {paint} paint.")
    return "5 m2"


def correct(completion, answer):
    return float(completion[-1]["content"] == answer)


def script(request):
    asked = json.dumps(request["messages"])
    if request["messages"][-1]["role"] == "user":
        return "I will look.", ("coverage", {"paint": "red" if "20 m2" in asked else "white"})
    return None if "30 m2" in asked else ("2", None)


os.environ["KEY"] = "none"
rows = [{"question": f"How many tins cover {area} m2?", "answer": str(area // 5)} for area in (10, 20, 30)]
environment = vf.ToolEnv(
    dataset=Dataset.from_list(rows), system_prompt="Be brief.", tools=[coverage], rubric=vf.Rubric([correct])
)
client = vf.ClientConfig(api_base_url=serve(script), api_key_var="KEY")
environment.evaluate_sync(
    client, "scripted", max_concurrent=1, results_path=Path(sys.argv[1]), save_results=True
)
