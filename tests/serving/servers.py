"""`kerasmt serve` in a process of its own, on a free port of this machine."""

import http.client
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from tests.commands import command

ENGLISH_TO_GERMAN = {"source": "en", "target": "de"}


class Server:
    def __init__(self, *arguments, key="", cwd=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command("serve", *arguments, "--port", 0),
            stdout=self._log,
            stderr=self._log,
            cwd=cwd,
            env=os.environ | {"KERASMT_API_KEY": key},
        )

    def __enter__(self):
        deadline = time.monotonic() + 300
        while not (found := re.search(r" at (http://127\.0\.0\.1:(\d+)/)", self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(self.log)
            time.sleep(0.05)
        self.url, self.port = found[1], int(found[2])
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()
        self._log.close()

    @property
    def log(self):
        """All that it has written to stdout and stderr."""
        return Path(self._log.name).read_text()

    def post(self, q, **values):
        return self.client.post("translate", json={"q": q, **ENGLISH_TO_GERMAN, **values})

    def translate(self, q, **values):
        response = self.post(q, **values)
        assert response.status_code == 200, response.text
        return response.json()

    def upload(self, name, content, **values):
        form = ENGLISH_TO_GERMAN | values
        return self.client.post("translate_file", data=form, files={"file": (name, content)})

    def begin(self, length):
        """Send a request's headers. Its body, of `length` bytes of JSON, is left to the caller."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.putrequest("POST", "/translate")
        connection.putheader("Content-Type", "application/json")
        connection.putheader("Content-Length", length)
        connection.endheaders()
        self.client.get("health")  # By its answer, the server has seen the headers.
        return connection
