import bz2
import gzip
import http.server
import lzma
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from kerasmt.data.files import fingerprint
from kerasmt.errors import UserError
from kerasmt.runs.cache import cached
from tests.data.samples import PAIRS, read, tsv

CONTENT = tsv(PAIRS).encode()


@pytest.fixture
def server():
    """A web server for one compressed corpus, whose first `broken` answers are cut short."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/a.tsv.gz"):
                return self.send_error(404)
            server.requests += 1
            body = gzip.compress(CONTENT)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body[:20] if server.requests <= server.broken else body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.broken = 0, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compression_changes_neither_pairs_nor_fingerprint(write, suffix, module):
    file = write(f"a.tsv.{suffix}", module.compress(CONTENT))
    assert read(file) == PAIRS
    assert fingerprint(file) == fingerprint(write("b.tsv", CONTENT))
    with pytest.raises(UserError, match="Cannot read"):
        read(write(f"cut.tsv.{suffix}", module.compress(CONTENT)[:-10]))


def test_a_url_is_fetched_once(server):
    for _ in range(2):
        assert read(f"{server.url}/a.tsv.gz?download=1") == PAIRS
    assert server.requests == 1


def test_a_failed_download_is_not_kept(server):
    server.broken = 1
    with pytest.raises(UserError, match="closed after 20 of"):
        read(f"{server.url}/a.tsv.gz")
    assert read(f"{server.url}/a.tsv.gz") == PAIRS
    with pytest.raises(UserError, match=r"missing\.tsv.*404"):
        read(f"{server.url}/missing.tsv")


def test_other_urls(write):
    fsspec.filesystem("memory").pipe("/corpus.tsv", CONTENT)
    assert read("memory://corpus.tsv") == PAIRS
    assert read("file://" + write("a b.tsv", CONTENT).replace(" ", "%20")) == PAIRS


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(UserError, match=r"missing\.tsv"):
        read(tmp_path / "missing.tsv")
    with pytest.raises(UserError, match="is a folder"):
        read(tmp_path)


def test_an_entry_is_built_once_by_workers_that_start_together():
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / "content").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: cached("kind", "key", build), range(4)))
    assert len(builds) == 1
    assert {(entry / "content").read_text() for entry in entries} == {"whole"}


def test_a_builder_that_dies_leaves_no_entry():
    script = (
        "import os; from kerasmt.runs.cache import cached;"
        "cached('kind', 'key', lambda folder: ((folder / 'half').touch(), os._exit(9)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    entry = cached("kind", "key", lambda folder: (folder / "whole").touch())
    assert [path.name for path in entry.glob("[!.]*")] == ["whole"]


def test_an_entry_that_lost_a_file_is_built_again():
    for _ in range(2):
        entry = cached("kind", "key", lambda folder: (folder / "content").write_text("whole"))
        assert (entry / "content").read_text() == "whole"
        (entry / "content").unlink()


def test_a_cache_that_cannot_be_written_names_the_variable(write, monkeypatch):
    monkeypatch.setenv("KERASMT_CACHE", write("a-file", ""))
    with pytest.raises(UserError, match="KERASMT_CACHE"):
        cached("kind", "key", lambda folder: None)
