"""Remote corpora, from servers on loopback."""

import base64
import gzip
import hashlib
import http.server
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote

import pytest

from kerasmt import corpus
from kerasmt.config.data import DataConfig
from kerasmt.data import downloads
from kerasmt.data.files import fingerprint, snapshot
from kerasmt.data.parallel.prepare import prepare
from kerasmt.errors import UserError
from kerasmt.runs.cache import cache_folder, cache_key, cached
from kerasmt.runs.remote.storage import RemoteFolder
from tests.data.samples import PAIRS, read, tsv
from tests.runs.conftest import s3, s3_server  # noqa: F401

OLD, NEW = tsv(PAIRS).encode(), tsv(PAIRS[::-1]).encode()
NOON, LATER = "Mon, 05 Jan 2026 12:00:00 GMT", "Mon, 05 Jan 2026 12:00:09 GMT"


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `server.body` with `server.headers`, after playing each of `server.faults`."""

    def do_GET(self):
        site = self.server
        site.paths.append(unquote(self.path))
        fault = site.faults.pop(0) if site.faults else None
        if site.login != self.headers.get("Authorization"):
            fault = 401
        if isinstance(fault, int):
            return self.send_error(fault)
        unchanged = self.headers.get("If-None-Match", "") == site.headers.get("ETag")
        self.send_response_only(304 if unchanged else 200)
        for name, value in {"Content-Length": len(site.body), **site.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        return unchanged or self.wfile.write(site.body[:20] if fault == "cut" else site.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.body, site.headers, site.faults, site.paths, site.login = OLD, {}, [], [], None
        site.url = f"http://127.0.0.1:{site.server_port}/a.tsv"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize(
    ("before", "after", "fetches"),
    [
        ({"ETag": '"1"'}, {"ETag": '"2"'}, 2),
        ({"Last-Modified": NOON, "Date": LATER}, {"Last-Modified": LATER, "Date": LATER}, 2),
        ({"Last-Modified": NOON, "Date": NOON}, {"Last-Modified": NOON, "Date": NOON}, 3),
        ({}, {}, 3),
    ],
)
def test_a_url_is_fetched_again_unless_it_is_known_to_be_unchanged(
    site, messages, before, after, fetches
):
    site.headers = before
    assert read(site.url) == read(site.url) == PAIRS
    site.body, site.headers = NEW, after
    assert read(site.url) == PAIRS[::-1]
    assert messages.text.count("Downloading") == fetches


def test_preparing_asks_once(site):
    prepare(DataConfig(train=site.url, tokenizer={"kind": "word"}))
    assert len(site.paths) == 1


def test_a_resumed_run_keeps_its_own_version_and_asks_nothing(site):
    own = fingerprint(site.url)
    site.body = NEW
    assert read(site.url) == PAIRS[::-1]
    site.paths.clear()
    with snapshot([own]):
        assert read(site.url) == PAIRS
    assert not site.paths


def test_a_download_of_an_earlier_release_serves_only_its_own_run(site):
    cached("downloads", cache_key(site.url), lambda to: (to / "content").write_bytes(NEW))
    assert read(site.url) == PAIRS
    with snapshot([hashlib.sha256(NEW).hexdigest()]):
        assert read(site.url) == PAIRS[::-1]


@pytest.mark.slow
def test_a_stored_run_resumes_on_its_own_download(site, tmp_path):
    from kerasmt import Trainer

    place = shutil.copytree(Path(__file__).parents[1] / "stored" / "format-1", tmp_path / "moved")
    cached("downloads", cache_key(site.url), lambda to: shutil.copy(place / "pairs.tsv", to))
    settings = {"train": site.url, "checkpoint_dir": place, "log_dir": place, "name": "run"}
    config = Trainer.from_config(place / "run" / "config.yaml", **settings).config
    assert (config.reader_version, config.clean.short_copies, site.paths) == (1, 0, [])
    shutil.rmtree(cache_folder() / "downloads")
    with pytest.raises(UserError, match="the train data is not the same"):
        Trainer.from_config(place / "run" / "config.yaml", **settings)


def test_a_login_page_is_refused_and_not_kept(site):
    site.body = b"<!DOCTYPE html>\n<html>Log\tin</html>"
    site.headers = {"Content-Type": "text/html", "ETag": '"1"'}
    with pytest.raises(UserError, match="a web page"):
        read(site.url)
    site.body = OLD
    assert read(site.url) == PAIRS


def test_only_failures_that_may_pass_are_tried_again(site):
    site.faults = [503, "cut"]
    assert read(site.url) == PAIRS
    for faults, message in (([404], "404 Not Found"), (["cut"] * 3, "received 20 bytes")):
        site.faults = faults
        with pytest.raises(UserError, match=message):
            read(site.url)
        assert not site.faults


@pytest.mark.parametrize(("suffix", "layers"), [("", 1), (".gz", 1), (".gz", 2)])
def test_content_encoding(site, suffix, layers):
    site.headers = {"Content-Encoding": "gzip"}
    for _ in range(layers):
        site.body = gzip.compress(site.body)
    assert read(site.url + suffix) == PAIRS


def test_spaces_and_other_scripts_in_the_path(site):
    for name in ("Büro 数据.tsv?a=1", "B%C3%BCro%20数据.tsv?a=1"):
        assert read(site.url.replace("a.tsv", name)) == PAIRS
    assert site.paths == ["/Büro 数据.tsv?a=1"] * 2


@pytest.mark.parametrize("password", ["hunter2", "hunter2%40%2F", "hunter2@x", "hunter2/x"])
def test_a_password_is_sent_and_never_shown_or_stored(site, messages, capsys, cache, password):
    url = site.url.replace("//", f"//ann:{password}@")
    site.login = "another"
    with pytest.raises(UserError, match="401") as refusal:
        read(url)
    site.login = "Basic " + base64.b64encode(f"ann:{unquote(password)}".encode()).decode()
    corpus.main([url])
    config = DataConfig(train=url, tokenizer={"kind": "word"})
    seen = [str(refusal.value), prepare(config).report.full(), config.model_dump_json()]
    seen += [messages.text, *capsys.readouterr()]
    seen += [file.read_text("latin-1") for file in cache.rglob("*") if file.is_file()]
    assert "4 pairs read" in "".join(seen)
    assert "hunter2" not in "".join(seen)


def test_an_at_sign_that_ends_no_login_stays():
    for url in ("hf://name@main", "abfs://box@account/a", "http://host:80/a@b", "s3://b/a:b@c"):
        assert str(UserError(url)) == url


def test_a_changed_s3_object_is_fetched_again(s3):  # noqa: F811
    s3.files.pipe_file(url := f"{s3.url}/a.tsv", OLD)
    assert read(url) == read(url) == PAIRS
    assert s3.names("GET").count("a.tsv") == 1
    s3.files.pipe_file(url, NEW)
    assert read(url) == PAIRS[::-1]


def test_a_public_bucket_needs_no_credentials(s3, monkeypatch, tmp_path):  # noqa: F811
    s3.files.pipe_file(url := f"{s3.url}/a.tsv", OLD, ACL="public-read")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    assert read(url) == PAIRS


def test_a_store_that_rejects_checksums_gets_its_remedy(s3):  # noqa: F811
    s3.hook = lambda method, _: "501 Not Implemented" if method == "PUT" else None
    folder = RemoteFolder(s3.url)
    remedy = "AWS_REQUEST_CHECKSUM_CALCULATION=when_required"
    with pytest.raises(UserError, match=remedy), folder.explaining_errors("write to"):
        folder.write("name", b"content")
