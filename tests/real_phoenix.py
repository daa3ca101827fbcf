"""A real Phoenix server on loopback, and loading traces into it.

To try whowhen on your own traces, run this file. It serves until Ctrl-C, and keeps nothing:

    WHOWHEN_PHOENIX=VENV/bin/phoenix python tests/real_phoenix.py PROJECT SPANS.jsonl [OUTCOMES.json]

SPANS.jsonl has one span a line, as OpenTelemetry's `span.to_json()` writes it. OUTCOMES.json maps trace ids
to true or false, which become annotations called `success`.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from phoenix.client import Client
from support import free_port, read_rows

from whowhen.logs.formats.spans.span import ids_of, times_of
from whowhen.logs.formats.values import loose

PROGRAM = shutil.which(os.environ.get("WHOWHEN_PHOENIX", "phoenix"))

# Phoenix binds gRPC on every interface, and has no setting against that. So that part never starts.
_WITHOUT_GRPC = """
from unittest.mock import AsyncMock, patch
from phoenix.server.main import main
with patch("phoenix.server.grpc_server.GrpcServer.__aenter__", AsyncMock()):
    main()
"""
_OFFLINE = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def _wait_for(ready, what):
    for _ in range(900):
        with suppress(httpx.HTTPError):
            if ready():
                return
        time.sleep(0.2)
    raise TimeoutError(what)


@contextmanager
def serving(folder):
    """Yield the address of a server that keeps its data and its log in `folder`."""
    port, log = free_port(), folder / "phoenix.log"
    url = f"http://127.0.0.1:{port}"
    # None of the shell's settings, which may name a real database.
    env = _OFFLINE | {"HOME": str(folder), "PHOENIX_WORKING_DIR": str(folder)}
    env |= {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(port)}
    command = [Path(PROGRAM).resolve().with_name("python"), "-c", _WITHOUT_GRPC, "serve"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=env, cwd=folder) as process,
    ):
        try:
            _wait_for(
                lambda: process.poll() is not None or httpx.get(f"{url}/healthz").is_success, "no start"
            )
            assert process.poll() is None, log.read_text()
            sockets = psutil.Process(process.pid).net_connections()
            assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}
            yield url
        finally:
            process.kill()


def _value(value):
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    kind = {bool: "bool", int: "int", float: "double", str: "string"}[type(value)]
    return AnyValue(**{f"{kind}_value": value})


def _pairs(attributes):
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items()]


def _encoded(span):
    (trace, own, parent), (start, end) = ids_of(loose(span)), times_of(loose(span))
    status = span.get("status", {})
    return Span(
        trace_id=bytes.fromhex(trace),
        span_id=bytes.fromhex(own),
        parent_span_id=bytes.fromhex(parent),
        name=span["name"],
        start_time_unix_nano=int(start),
        end_time_unix_nano=int(end),
        attributes=_pairs(span["attributes"]),
        events=[
            Span.Event(name=event["name"], attributes=_pairs(event["attributes"]))
            for event in span.get("events", ())
        ],
        status=Status(
            code=f"STATUS_CODE_{status.get('status_code', 'UNSET')}", message=status.get("description")
        ),
    )


def load(url, project, spans, outcomes=None):
    """Send spans over OTLP, as an instrumented program does, and wait until Phoenix has stored them."""
    request, client = ExportTraceServiceRequest(), Client(base_url=url)
    resource = request.resource_spans.add()
    resource.resource.attributes.extend(_pairs({"openinference.project.name": project}))
    resource.scope_spans.add().spans.extend(map(_encoded, spans))
    headers = {"Content-Type": "application/x-protobuf"}
    httpx.post(
        f"{url}/v1/traces", content=request.SerializeToString(), headers=headers, timeout=300
    ).raise_for_status()

    def is_stored():  # they are stored in order
        ids = [own["id"] for own in client.projects.list() if own["name"] == project]
        last = [ids_of(loose(spans[-1]))[1]]
        return ids and client.spans.get_spans(project_identifier=ids[0], span_ids=last)

    _wait_for(is_stored, "the spans were not stored")
    for trace, succeeded in (outcomes or {}).items():
        client.traces.add_trace_annotation(
            trace_id=trace.removeprefix("0x"), annotation_name="success", score=float(succeeded), sync=True
        )


def main(project, spans, outcomes=None):
    if not PROGRAM:
        sys.exit("Install arize-phoenix in a venv of its own, and set WHOWHEN_PHOENIX to its bin/phoenix.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the server is stopped too
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as url, suppress(KeyboardInterrupt):
        load(url, project, read_rows(Path(spans)), outcomes and json.loads(Path(outcomes).read_text()))
        print(f"export PHOENIX_ENDPOINT={url}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
