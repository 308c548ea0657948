"""Starts `embertide serve` on free loopback ports, and calls it."""

import contextlib
import http.client
import json
import re
import subprocess
import tempfile
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from helpers import COMMAND, wait_for


class Server:
    def __init__(self, process, log, token):
        self.process, self._log, self._token = process, log, token
        wait_for(lambda: "listening" in self.log or process.poll() is not None)
        assert "listening" in self.log, self.log
        ports = re.search(r"listening on \S+?:(\d+)(?:, .*:(\d+))?\n", self.log)
        self.address, self.grpc_address = (f"127.0.0.1:{port}" for port in ports.groups())

    @property
    def headers(self):
        """New ones, since Triton's client adds to them."""
        return {"authorization": f"Bearer {self._token}"} if self._token else {}

    @property
    def log(self):
        return self._log.read_text()

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(self.address, timeout=60))

    def call(self, path, body=None, headers=None):
        """The status, and the JSON or text. A dict is sent as JSON."""
        body = json.dumps(body) if isinstance(body, dict) else body
        with self.connect() as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, body, self.headers | (headers or {}))
            text = (answer := connection.getresponse()).read()
        is_json = answer.headers["content-type"] == "application/json"
        return answer.status, json.loads(text) if is_json else text.decode()

    def get(self, path, body=None, headers=None):
        status, answer = self.call(path, body, headers)
        assert status == 200, answer
        return answer

    def metrics(self):
        """By the sample's name and its labels' values, in the order of their names."""
        return {
            (each.name.removeprefix("embertide_"), *map(each.labels.get, sorted(each.labels))): (
                each.value
            )
            for family in text_string_to_metric_families(self.get("/metrics"))
            for each in family.samples
        }


@contextlib.contextmanager
def serving(folder, *flags, token=None):
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("w") as file:
        if token:
            Path(scratch, "token").write_text(f"{token}\n")
            flags = (*flags, "--token-file", Path(scratch, "token"))
        command = [*COMMAND, "serve", *map(str, (folder, "--port", 0, "--json", *flags))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file) as process:
            try:
                yield Server(process, log, token)
            finally:
                process.kill()
        assert "Traceback" not in log.read_text(), log.read_text()
