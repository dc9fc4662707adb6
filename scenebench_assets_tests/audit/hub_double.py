"""The Hugging Face Hub's dataset routes on loopback, as huggingface_hub's client calls them."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = "lab/kitchen"


class HubDouble(ThreadingHTTPServer):
    """One dataset. A request for a file in `refused` fails."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.refs, self.refused, self.asked = {}, {}, set(), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def push(self, folder):
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        commit = _sha(b"".join(files.values()))
        self.commits[commit], self.refs["main"] = files, commit
        return commit


def _sha(data):
    return hashlib.sha1(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(path := urlsplit(self.path).path)
        route = re.fullmatch(rf"(?:/api)?/datasets/{REPO}/(revision|tree|resolve)/([^/]+)/?(.*)", path)
        if not route:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        kind, revision, name = map(unquote, route.groups())
        commit = self.server.refs.get(revision, revision)
        if (files := self.server.commits.get(commit)) is None:
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if kind == "resolve" and name in self.server.refused:
            return self.reply(400, b"", {})
        if kind == "resolve":
            return self.reply(200, files[name], {"X-Repo-Commit": commit, "ETag": f'"{_sha(files[name])}"'})
        tree = [{"type": "file", "path": name, "size": len(data), "oid": _sha(data)} for name, data in files.items()]
        tree.append({"type": "directory", "path": "meta", "oid": commit})
        return self.reply(200, json.dumps(tree if kind == "tree" else {"id": REPO, "sha": commit}).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
