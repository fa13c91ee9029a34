"""A Copernicus store on loopback, which the real cdsapi client talks to. All its fields are generated.

with CdsServer() as store:      # give sources `url=store.url`, and set CDSAPI_KEY to `store.key`
    store.script("submit", Fault(503), LICENCE)
"""

import io
import json
import tempfile
import threading
import zipfile
from collections import defaultdict, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pm25grid.downloads.reduced import NETCDF_LOCK
from support.reanalyses import answer as generated_answer

KEY = "00000000-test-key0-0000-000000000000"


@dataclass
class Fault:
    """In place of one answer. With the default status and no body, `cut` and `stall` spoil the true one."""

    status: int = 200
    body: dict | bytes | None = None
    cut: int | None = None  # hang up after this many bytes
    stall: float = 0.0  # seconds of silence first


LICENCE = Fault(403, {"title": "required licences not accepted", "detail": "Accept the CC-BY licence"})
TOO_LARGE = Fault(403, {"title": "cost limits exceeded", "detail": "Your request is too large"})
EXPIRED = Fault(404, {"title": "results expired"})
WEB_PAGE = Fault(200, b"<!DOCTYPE html><html><body><h1>Down for maintenance</h1></body></html>")


class CdsServer:
    """`answer(dataset, request, folder)` writes a reply in `folder` and returns its path; a list is zipped.

    `refuse(dataset, request)` may return a Fault. Jobs stay queued while `queued` is true.
    `requests` lists the (dataset, request) of each job accepted, and `most_at_once` counts open jobs.
    """

    def __init__(self, answer=generated_answer, refuse=lambda dataset, request: None, key=KEY):
        self.answer, self.refuse, self.key = answer, refuse, key
        self.queued = False
        self.requests, self.calls, self.most_at_once = [], [], 0
        self._files, self._open = [], set()
        self._faults = defaultdict(deque)
        self._lock, self._closing = threading.Lock(), threading.Event()

    def script(self, step, *faults):
        """Answer the next calls of a step (process, submit, job, results, file) with these, in turn."""
        self._faults[step].extend(faults)

    def __enter__(self):
        store = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                store._serve(self)

            do_POST = do_GET

            def log_message(self, *message):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *hung_up: None
        self.url = f"http://127.0.0.1:{self._server.server_port}/api"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, call):
        parts = call.path.partition("?")[0].strip("/").split("/")
        posted = call.rfile.read(int(call.headers.get("Content-Length", 0)))
        steps = {"execution": "submit", "results": "results", "messages": "messages"}
        step = steps.get(parts[-1]) or {"processes": "process", "jobs": "job"}.get(parts[-2], "file")
        with self._lock:
            self.calls.append((step, dict(call.headers)))
            fault = self._faults[step].popleft() if self._faults[step] else Fault()
            if step not in ("messages", "file") and call.headers.get("PRIVATE-TOKEN") != self.key:
                fault = Fault(401, {"title": "permission denied", "detail": "authentication required"})
            reply = fault if fault.status != 200 or fault.body else self._reply(step, parts, posted)
        self._closing.wait(fault.stall)
        body, status, start = reply.body or b"", reply.status, 0
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        if step == "file" and reply is not fault and "Range" in call.headers:
            status, start = 206, int(call.headers["Range"].removeprefix("bytes=").rstrip("-"))
        call.send_response(status)
        call.send_header("Content-Length", str(len(body) - start))
        call.send_header("ETag", f'"{hash(body)}"')
        if status == 206:
            call.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        call.end_headers()
        call.wfile.write(body[start:][: fault.cut])

    def _reply(self, step, parts, posted):
        if step in ("messages", "process"):
            return Fault(body={"id": parts[-1], "messages": []})
        if step == "submit":
            return self._submit(parts[-2], json.loads(posted)["inputs"])
        number = int(parts[-2] if step == "results" else parts[-1])
        if number >= len(self._files):
            return Fault(404, {"title": "job not found"})
        content, failure = self._files[number]
        if step == "job":
            status = "accepted" if self.queued else "failed" if failure else "successful"
            return Fault(body={"status": status, "links": [{"rel": "self", "href": self._job(number)}]})
        if failure:
            return Fault(400, {"title": "The job has failed", "traceback": failure})
        if step == "results":
            asset = {
                "href": f"{self.url}/files/{number}",
                "file:size": len(content),
                "type": "application/netcdf",
            }
            return Fault(body={"asset": {"value": asset}})
        self._open.discard(number)
        return Fault(body=content)

    def _submit(self, dataset, request):
        if fault := self.refuse(dataset, request):
            return fault
        number = len(self._files)
        self.requests.append((dataset, request))
        self._open.add(number)
        self.most_at_once = max(self.most_at_once, len(self._open))
        try:
            self._files.append((self._content(dataset, request), None))
        except Exception as error:
            self._files.append((b"", f"{type(error).__name__}: {error}"))
        return Fault(201, {"links": [{"rel": "monitor", "href": self._job(number)}]})

    def _job(self, number):
        return f"{self.url}/retrieve/v1/jobs/{number}"

    def _content(self, dataset, request):
        # A client in this very process may be using the NetCDF library, which serves one thread at a time.
        with tempfile.TemporaryDirectory() as folder:
            with NETCDF_LOCK:
                written = self.answer(dataset, request, Path(folder))
            if not isinstance(written, list):
                return Path(written).read_bytes()
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w") as archive:
                for path in written:
                    archive.write(path, path.name)
            return buffer.getvalue()
