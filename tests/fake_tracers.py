"""Stand-ins for Phoenix and Langfuse on loopback, and made-up traces to put in them."""

import base64
import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

SECRET = "sk-lf-0a1b2c3d-4e5f-6a7b-8c9d-0e1f2a3b4c5d"
_ids = count(0xA000)  # Phoenix wants each span id once, in all projects


def made_trace(history, hours_ago=1, session="", known=0, metadata=None):
    """A root and then a model call for each reply after the first `known` texts, a minute apart.

    The texts of `history` are the user's and the model's in turn. Spans are as `span.to_json()` writes them.
    """
    trace, first = f"{next(_ids):032x}", datetime.now(UTC) - timedelta(hours=hours_ago)
    spans = []

    def add(name, attributes):
        start = first + timedelta(minutes=len(spans))
        end = start + timedelta(seconds=1) if spans else start + timedelta(minutes=len(history))
        spans.append(
            {
                "name": name,
                "context": {"trace_id": trace, "span_id": f"{next(_ids):016x}"},
                "parent_id": spans[0]["context"]["span_id"] if spans else None,
                "start_time": start.isoformat(),
                "end_time": end.isoformat(),
                "attributes": attributes,
            }
        )

    about = {"metadata": json.dumps(metadata or {"release": "2.0"})} | (
        {"session.id": session} if session else {}
    )
    add("Clerk", {"openinference.span.kind": "AGENT"} | about)
    for reply in range(known + 1, len(history), 2):
        attributes = {"openinference.span.kind": "LLM"}
        for number, text in enumerate(history[: reply + 1]):
            key = "llm.output_messages.0" if number == reply else f"llm.input_messages.{number}"
            attributes[f"{key}.message.role"] = "assistant" if number % 2 else "user"
            attributes[f"{key}.message.content"] = text
        add("chat", attributes)
    return spans


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        server, address = self.server, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        server.requests.append((self.command, address.path))
        authorization = self.headers.get("Authorization")
        if authorization != server.authorization:
            reply = 401, {"message": f"Invalid credentials: {authorization}"}
        else:
            reply = server.fault(self.command, address.path) or server.route(
                self.command, address.path, parse_qs(address.query), sent
            )
        status, body, *headers = reply
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(data)), *headers]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class _StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.spans, self.scores = [], [], {}
        self.fault = lambda method, path: None  # or a reply to give instead
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()


def _page(rows, query, most):
    start = int(query.get("cursor", [0])[0])
    end = start + min(int(query["limit"][0]), most)
    return rows[start:end], str(end) if end < len(rows) else None


def _within(time, query, first, last):
    low, high = (datetime.fromisoformat(query[key][0]) if key in query else None for key in (first, last))
    time = datetime.fromisoformat(time)
    return (not low or time >= low) and (not high or time < high)


class FakePhoenix(_StandIn):
    """Only what whowhen uses. The slow tests run the same cases on a real one."""

    source, authorization = "phoenix:shop", f"Bearer {SECRET}"

    @property
    def environment(self):
        return {"PHOENIX_ENDPOINT": self.url, "PHOENIX_API_KEY": SECRET}

    def add(self, spans):
        for span in spans:
            attributes = dict(span["attributes"])
            kind, metadata = attributes.pop("openinference.span.kind"), attributes.pop("metadata", "{}")
            attributes |= {f"metadata.{key}": value for key, value in json.loads(metadata).items()}
            self.spans.insert(0, span | {"span_kind": kind, "attributes": attributes})

    def score(self, level, span, name, value):
        subject = span["attributes"]["session.id"] if level == "session" else span["context"][f"{level}_id"]
        result = {"label": value} if isinstance(value, str) else {"score": float(value)}
        self.scores[subject, name, ""] = {
            f"{level}_id": subject,
            "name": name,
            "identifier": "",
            "result": result,
        }

    def answers(self):
        ours = (own for own in self.scores.values() if own["identifier"])
        return [(own["span_id"], own["result"]["explanation"], own["metadata"]) for own in ours]

    def route(self, method, path, query, sent):
        last = path.rpartition("/")[2]
        if method == "POST":
            rows = json.loads(sent)["data"]
            self.scores |= {(own["span_id"], own["name"], own["identifier"]): own for own in rows}
            return 200, {"data": []}
        if method == "DELETE":
            gone = query["name"][0], query["identifier"][0]
            self.scores = {key: own for key, own in self.scores.items() if key[1:] != gone}
            return 204, ""
        if last == "arize_phoenix_version":
            return 200, "20.26.1"
        if last == "projects":
            return 200, {"data": [{"name": "shop", "id": "UHJvamVjdDoy"}]}
        if last.endswith("_annotations"):
            key = last.replace("annotations", "id")
            rows = [own for own in self.scores.values() if own.get(key) in query[f"{key}s"]]
        elif last in ("spans", "traces"):
            rows = [own for own in self.spans if _within(own["start_time"], query, "start_time", "end_time")]
            if "trace_id" in query:
                rows = [own for own in rows if own["context"]["trace_id"] in query["trace_id"]]
            if last == "traces":
                sessions = query["session_identifier"]
                rows = [own["context"] for own in rows if own["attributes"].get("session.id") in sessions]
        else:
            return 404, "Not found"
        data, cursor = _page(rows, query, 2 if last == "trace_annotations" else 100)
        return 200, {"data": data, "next_cursor": cursor}


class FakeLangfuse(_StandIn):
    """Pages, cuts, limits and overwrites as Langfuse's API reference says. `sleep` moves its clock."""

    source, authorization = "langfuse:", f"Basic {base64.b64encode(f'pk-lf-1:{SECRET}'.encode()).decode()}"
    clock, per_minute, page_rows = 0.0, 30, 40

    def __init__(self):
        super().__init__()
        self._times = []

    @property
    def environment(self):
        return {
            "LANGFUSE_BASE_URL": self.url,
            "LANGFUSE_PUBLIC_KEY": "pk-lf-1",
            "LANGFUSE_SECRET_KEY": SECRET,
        }

    def sleep(self, seconds):
        self.clock += seconds

    def add(self, spans, environment="default"):
        for span in spans:
            attributes = span["attributes"]
            metadata = json.loads(attributes.get("metadata", "{}"))
            self.spans.append(
                {
                    "id": span["context"]["span_id"],
                    "traceId": span["context"]["trace_id"],
                    "parentObservationId": span["parent_id"],
                    "projectId": "shop",
                    "type": attributes["openinference.span.kind"].replace("LLM", "GENERATION"),
                    "name": span["name"],
                    "startTime": span["start_time"],
                    "endTime": span["end_time"],
                    "environment": environment,
                    "sessionId": attributes.get("session.id"),
                    "metadata": metadata | {f"attributes.{key}": value for key, value in attributes.items()},
                }
            )
        self.spans.sort(key=lambda own: own["startTime"], reverse=True)

    def _keep(self, score, subject):
        kinds = {bool: "BOOLEAN", str: "CATEGORICAL", float: "NUMERIC"}
        time = score.get("timestamp") or datetime.now(UTC).isoformat()
        fixed = {"projectId": "shop", "source": "API", "environment": "default", "subject": subject}
        fixed |= dict.fromkeys(("timestamp", "createdAt", "updatedAt"), time)
        self.scores[score["id"], time] = fixed | {"dataType": kinds[type(score["value"])]} | score

    def score(self, level, span, name, value):
        subject = span["attributes"]["session.id"] if level == "session" else span["context"][f"{level}_id"]
        about = (
            {"kind": "observation", "traceId": span["context"]["trace_id"]}
            if level == "span"
            else {"kind": level}
        )
        self._keep({"id": str(next(_ids)), "name": name, "value": value}, about | {"id": subject})

    def answers(self):
        ours = (own for own in self.scores.values() if "comment" in own)
        return [(own["observationId"], own["comment"], own["metadata"]) for own in ours]

    def _observations(self, query):
        rows = [own for own in self.spans if _within(own["startTime"], query, "fromStartTime", "toStartTime")]
        for condition in json.loads(query.get("filter", ["[]"])[0]):
            assert (condition["type"], condition["operator"]) == ("stringOptions", "any of")
            rows = [own for own in rows if own[condition["column"]] in condition["value"]]
        if "cursor" not in query and len(rows) > self.page_rows:
            return {"data": [], "meta": {"cursor": "0"}}  # a page may be empty, and not the last
        rows, cursor = _page(rows, query, self.page_rows)
        whole, data = query.get("expandMetadata", [""])[0].split(","), []
        for row in rows:
            metadata = {key: own if key in whole else str(own)[:200] for key, own in row["metadata"].items()}
            data.append(row | {"metadata": metadata if "metadata" in query["fields"][0] else None})
        return {"data": data, "meta": {"cursor": cursor}}

    def route(self, method, path, query, sent):
        recent = [time for time in self._times if time > self.clock - 60]
        if len(recent) >= self.per_minute:
            return 429, {"message": "Rate limit exceeded"}, ("Retry-After", int(recent[0] + 60 - self.clock))
        self._times.append(self.clock)
        if len(sent) > 5_000_000:
            return 413, {"message": "Too large"}
        if int(query.get("limit", [0])[0]) > (100 if "scores" in path else 1000):
            return 400, {"message": "Invalid request data"}
        if path == "/api/public/v2/observations":
            return 200, self._observations(query)
        if path == "/api/public/v3/scores":
            rows = [
                own for own in self.scores.values() if _within(own["timestamp"], query, "fromTimestamp", "")
            ]
            data, cursor = _page(rows, query, 3)
            return 200, {"data": data, "meta": {"limit": 3, "cursor": cursor}}
        if (method, path) == ("POST", "/api/public/scores"):
            for score in json.loads(sent):
                self._keep(
                    score, {"kind": "observation", "id": score["observationId"], "traceId": score["traceId"]}
                )
            return 202, {"message": "Accepted"}
        if method == "DELETE":
            self.scores = {key: own for key, own in self.scores.items() if key[0] != path.rpartition("/")[2]}
            return 202, ""
        return 404, {"message": "Not found"}
