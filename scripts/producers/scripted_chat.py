"""A scripted model behind the Chat Completions API, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

TASK, ERRAND, ANSWER = "How many tins cover the wall?", "Find the coverage.", "It is 6 m2 a tin."
numbers = count()


def completion(text, call, streamed):
    number, message = next(numbers), {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    return {
        "id": f"chat_{number}",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [choice | {"delta" if streamed else "message": message}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def serve(script):
    """Return the API's address. `script` gives a request's text and call, or None to refuse it."""

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turn = script(request)
            streamed = turn and request.get("stream")
            refusal = {"error": {"type": "invalid_request_error", "message": "No paint."}}
            body = json.dumps(completion(*turn, streamed) if turn else refusal)
            self.send_response(200 if turn else 400)
            self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
            self.end_headers()
            self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streamed else body).encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
