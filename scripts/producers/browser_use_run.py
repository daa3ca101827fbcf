"""Run browser-use against a scripted model on loopback. The committed output is that of 0.13.14.

    unshare -rn sh -c 'ip link set lo up; python browser_use_run.py CHROMIUM FOLDER'

The model opens a page, clicks what is not there, and claims success. Then it does so again before a judge.
"""

import json
import os
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from scripted_chat import ANSWER, TASK, serve

(HOME := Path(sys.argv[2]).absolute()).mkdir()
switches = ("ANONYMIZED_TELEMETRY", "BROWSER_USE_CLOUD_SYNC", "BROWSER_USE_VERSION_CHECK")
os.environ |= dict.fromkeys(switches, "false") | {"HOME": str(HOME)}

from browser_use import Agent, Browser, ChatOpenAI  # noqa: E402

(HOME / "tin.html").write_text("<title>Tin</title><p>One tin covers 5 m2.</p>")
site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=HOME))
threading.Thread(target=site.serve_forever, daemon=True).start()


def step(goal, **action):
    return {"evaluation_previous_goal": "Fine.", "memory": "Tins.", "next_goal": goal, "action": [action]}


for name, judged in (("claimed", False), ("judged", True)):
    replies = iter(
        [
            step("Open it.", navigate={"url": f"http://127.0.0.1:{site.server_port}/tin.html"}),
            step("Click.", click={"index": 99}),
            "No JSON.",
            step("Report.", done={"text": ANSWER, "success": True}),
            {"reasoning": "The page says 5.", "verdict": False, "failure_reason": "Wrong coverage."},
        ]
    )
    url = serve(lambda request, replies=replies: (json.dumps(next(replies)), None))
    browser = Browser(
        executable_path=sys.argv[1], headless=True, chromium_sandbox=False, enable_default_extensions=False
    )
    model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
    agent = Agent(TASK, model, browser=browser, use_vision=False, use_judge=judged)
    agent.run_sync(max_steps=6).save_to_file(HOME / f"{name}.json")
