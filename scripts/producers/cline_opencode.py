"""Run Cline's CLI or OpenCode against a scripted model on loopback.

    unshare -rn sh -c 'ip link set lo up; python cline_opencode.py cline|opencode PROGRAM FOLDER'

FOLDER becomes the program's home, and gets its printed events as stream.jsonl. The model lists a
folder, reads a missing file in two ways, asks a sub-agent, and is then refused by the API. The committed
output is that of Cline 3.0.76 and OpenCode 1.19.6, with paths and Cline's system prompt cut short.
"""

import json
import subprocess
import sys
from pathlib import Path

from scripted_chat import ANSWER, ERRAND, TASK, serve

TOOL, PROGRAM, HOME = sys.argv[1], sys.argv[2], Path(sys.argv[3]).absolute()
MISSING = str(HOME / "wall/label.txt")
READ, ASK = {
    "cline": (
        ("read_files", {"files": [{"path": MISSING}]}),
        ("spawn_agent", {"systemPrompt": "You read labels.", "task": ERRAND}),
    ),
    "opencode": (
        ("read", {"filePath": MISSING}),
        ("task", {"subagent_type": "general", "description": "Coverage", "prompt": ERRAND}),
    ),
}[TOOL]


def shell(command):
    return ("run_commands", {"commands": [command]}) if TOOL == "cline" else ("bash", {"command": command})


main = iter([("I will look.", shell("ls")), ("", shell("cat label.txt")), ("", READ), ("", ASK)])
sub = iter([("", shell("cat tin.txt")), (ANSWER, None)])


def script(request):
    if not request.get("tools"):
        return "Tins", None  # the session's title
    return next(main if TASK in json.dumps(request) else sub, None)


def run(*arguments, out="stream.jsonl"):
    with (HOME / out).open("w") as file:
        subprocess.run(
            [PROGRAM, *arguments],
            cwd=HOME / "wall",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            timeout=90,
        )


url = serve(script)
(HOME / "wall").mkdir(parents=True)
(HOME / "wall/tin.txt").write_text("One tin covers 5 m2.\n")
provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"scripted": {}}}
switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
environment = {
    **{"HOME": str(HOME), "PATH": "/usr/bin:/bin", "CLINE_NO_AUTO_UPDATE": "1", "DO_NOT_TRACK": "1"},
    **{f"OPENCODE_DISABLE_{name}": "1" for name in switches},
    "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"local": provider}, "model": "local/scripted"}),
}
if TOOL == "cline":
    (settings := HOME / ".cline/data/settings").mkdir(parents=True)
    (settings / "global-settings.json").write_text('{"telemetryOptOut": true, "autoUpdateEnabled": false}')
    run("auth", "-p", "openai-compatible", "-k", "none", "-m", "scripted", "-b", url)
    run("--json", "--act", "--auto-approve", "true", "--data-dir", str(HOME / ".cline/data"), TASK)
else:
    run("run", "--format", "json", TASK)
    session = json.loads((HOME / "stream.jsonl").read_text().splitlines()[0])["sessionID"]
    run("export", session, out="export.json")
