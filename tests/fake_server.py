"""An OpenAI-compatible server on loopback, whose replies a test scripts."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import FAULT


def completion(text, finish="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text, **message},
    }
    return 200, {
        "choices": [choice],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100},
    }


def ranking(*pairs, fault="wrong_fact", reason="It guessed.", **more):
    candidates = [{"step": step, "probability": share} for step, share in pairs]
    return completion(json.dumps({"candidates": candidates, "fault": fault, "reason": reason, **more}))


def failure(status, message="It failed.", code=None):
    return status, {"error": {"message": message, "code": code}}


def prompt_of(request):
    return request["messages"][-1]["content"]


def perfect(request):
    """Answers each question rightly for `marked_records`, from the prompt alone."""
    prompt = prompt_of(request)
    question = prompt.rpartition("\n")[2]
    found = re.search(rf"^\[Step (\d+)\] (\w+): {FAULT}", prompt, re.MULTILINE)
    reason = "\nReason: It guessed." * ("Reason:" in question)
    if '"candidates"' in question:
        return ranking((int(found[1]), 0.7), (0 if int(found[1]) else 1, 0.2))
    if asked := re.search(r"Is step (\d+)", question):
        return completion(f"Answer: {'Yes' if found and found[1] == asked[1] else 'No'}{reason}")
    if half := re.search(r"first half \(steps \d+ to (\d+)", question):
        return completion(f"Answer: {'First' if int(found[1]) <= int(half[1]) else 'Second'}{reason}")
    return completion(f"Step: {found[1]}\nAgent: {found[2]}{reason}")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if len(sent := self.rfile.read(size := int(self.headers["Content-Length"]))) < size:
            return  # the client gave up
        request = json.loads(sent)
        self.server.requests.append({**request, "path": self.path, "headers": self.headers})
        if (reply := self.server.reply(request)) is None:
            return  # the connection closes with no response
        status, body = reply
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class FakeServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.reply = [], perfect
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *about):
        if not isinstance(sys.exception(), ConnectionError):  # a client may hang up
            super().handle_error(*about)
