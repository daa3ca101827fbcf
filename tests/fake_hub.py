"""As much of the Hugging Face Hub as its client needs to upload and download, on loopback."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_madeUpToken0123456789"


def _sha(data):
    return hashlib.sha1(data).hexdigest()


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)  # hash: files by name
    head: str = ""

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        files = self.commits.get(self.head, {}) | files
        self.head = _sha(repr(sorted(files.items())).encode())
        self.commits[self.head] = files
        return self


def _error(status, code):
    return status, {"error": code}, {"X-Error-Code": code}


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, hub = unquote(urlsplit(self.path).path), self.server
        hub.requests.append(f"{self.command} {path}")
        if hub.broken_at is not None and hub.broken_at in path:
            return  # the connection closes with no response
        if self.command == "POST" and (given := self.headers["Authorization"]) != f"Bearer {TOKEN}":
            status, reply, headers = 401, {"error": f"Invalid credentials: {given}"}, {}
        elif self.command in ("GET", "HEAD"):
            status, reply, headers = hub.read(path)
        else:
            status, reply, headers = hub.write(path, body)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = _answer

    def log_message(self, *_):
        pass


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.large_files, self.requests, self.broken_at = {}, {}, [], None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, name, folder, **options):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        self.repos[name] = Repo(**options).commit(files)
        return self.repos[name]

    def read(self, path):
        asked = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path
        )
        if not asked or asked[1] not in self.repos:
            return _error(404, "RepoNotFound")
        name, action, revision, file = asked.groups()
        repo = self.repos[name]
        commit = repo.head if revision in (None, "main") else revision
        if (files := repo.commits.get(commit)) is None:
            return _error(404, "RevisionNotFound")
        if action in (None, "revision"):
            siblings = [{"rfilename": own} for own in files]
            return 200, {"id": name, "sha": commit, "private": repo.private, "siblings": siblings}, {}
        if action == "tree" and not file:
            return (
                200,
                [{"type": "file", "path": k, "size": len(v), "oid": _sha(v)} for k, v in files.items()],
                {},
            )
        if repo.gated:
            return _error(403, "GatedRepo")
        if file not in files:
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        return 200, files[file], {"X-Repo-Commit": commit, "ETag": _sha(files[file])}

    def write(self, path, body):
        if path.startswith("/large/"):
            self.large_files[path.removeprefix("/large/")] = body
            return 200, {}, {}
        if committed := re.fullmatch(r"/api/models/(.+)/commit/main", path):
            return self._commit(committed[1], [json.loads(line) for line in body.splitlines()])
        request = json.loads(body)
        if path == "/api/repos/create":
            name = f"{request['organization']}/{request['name']}"
            status = 409 if name in self.repos else 200
            new = Repo(private=request.get("visibility") == "private").commit({".gitattributes": b""})
            self.repos.setdefault(name, new)
            return status, {"url": f"{self.url}/{name}"}, {}
        if path == "/api/validate-yaml":
            if "license: made-up" in request["content"]:
                return 400, {"errors": [{"message": '"license" must be one of [mit]'}]}, {}
            return 200, {}, {}
        if path.endswith("/preupload/main"):
            modes = {True: "lfs", False: "regular"}
            files = [
                {**file, "uploadMode": modes[file["path"].endswith(".safetensors")], "shouldIgnore": False}
                for file in request["files"]
            ]
            return 200, {"files": files}, {}
        assert path.endswith("/lfs/objects/batch"), path
        objects = [
            {**own, "actions": {"upload": {"href": f"{self.url}/large/{own['oid']}"}}}
            for own in request["objects"]
        ]
        return 200, {"objects": objects}, {}

    def _commit(self, name, lines):
        files = {
            own["path"]: self.large_files[own["oid"]] if "oid" in own else base64.b64decode(own["content"])
            for own in (line["value"] for line in lines if line["key"] != "header")
        }
        head = self.repos[name].commit(files).head
        return 200, {"commitUrl": f"{self.url}/{name}/commit/{head}", "commitOid": head}, {}
