import logging
import threading
import uuid

import fsspec
import pytest

from tests.runs.fakes import Machine


class S3Server:
    """moto's server on loopback. `hook` sees each request first, and may answer with a status."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app
        from werkzeug.serving import make_server

        self.hook = None
        self.requests = []
        self._moto = create_backend_app("s3")
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"

    def _answer(self, environment, start_response):
        request = environment["REQUEST_METHOD"], environment["PATH_INFO"]
        self.requests.append(request)
        if status := self.hook and self.hook(*request):
            start_response(status, [("Content-Length", "0")])
            return []
        return self._moto(environment, start_response)

    def names(self, method):
        """The last parts of the paths that were asked for with this method."""
        return [path.rpartition("/")[2] for used, path in self.requests if used == method]


@pytest.fixture(scope="session")
def s3_server():
    s3fs = pytest.importorskip("s3fs", reason="needs the s3 extra")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = S3Server()
    threading.Thread(target=s3.server.serve_forever, daemon=True).start()
    s3.files = s3fs.S3FileSystem(endpoint_url=s3.endpoint, use_listings_cache=False)
    yield s3
    s3.server.shutdown()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server, with a new bucket and `url` for a run in it."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.endpoint)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    s3_server.hook = None
    s3_server.bucket = uuid.uuid4().hex
    s3_server.files.mkdir(s3_server.bucket)
    s3_server.url = f"s3://{s3_server.bucket}/runs/run"
    s3_server.requests.clear()
    return s3_server


class Store:
    """A mirror's folder, as seen from outside."""

    def __init__(self, url, tmp_path, files):
        self.url, self.files, self._tmp_path = url, files, tmp_path

    def machine(self, name, run_id="first"):
        return Machine(self._tmp_path / name, self.url, run_id)

    def contents(self):
        paths = self.files.find(self.url)
        return {path.split("/runs/run/")[1]: self.files.cat_file(path) for path in paths}

    def write(self, name, content):
        self.files.pipe_file(f"{self.url}/{name}", content)


@pytest.fixture
def bucket(s3, tmp_path):
    return Store(s3.url, tmp_path, s3.files)


@pytest.fixture
def drive(tmp_path):
    (tmp_path / "drive").mkdir()
    return Store(str(tmp_path / "drive/runs/run"), tmp_path, fsspec.filesystem("file"))


@pytest.fixture(params=["bucket", "drive"])
def store(request):
    return request.getfixturevalue(request.param)
