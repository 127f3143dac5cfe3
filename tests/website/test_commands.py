"""Building and serving, as far as that needs no browser."""

import hashlib
import urllib.error
import urllib.request

import pytest

from website import SiteError, build, serve


@pytest.fixture
def distribution():
    return pytest.importorskip("website.distribution", reason="the site extra is not installed")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "index.html").write_text("front")
    (tmp_path / "some.mjs").write_text("script")
    return tmp_path


def test_a_site_is_served_on_loopback_under_its_prefix_alone(folder):
    with serve.serving(folder, prefix="/a/b") as address:
        assert address.startswith("http://127.0.0.1:") and address.endswith("/a/b/")
        with urllib.request.urlopen(f"{address}some.mjs") as response:
            assert (response.read(), response.headers["Content-Type"]) == (
                b"script",
                "text/javascript",
            )
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(address.replace("a/b/", "some.mjs"))


def test_serving_says_when_there_is_no_site_or_the_port_is_taken(folder, capsys):
    with pytest.raises(SystemExit):
        serve.main([str(folder / "absent")])
    assert "python -m website.build" in capsys.readouterr().err
    with serve.serving(folder) as address:
        assert serve.main([str(folder), "--port", address.strip("/").rpartition(":")[2]]) == 1
    assert "Try another --port" in capsys.readouterr().err


def test_a_folder_that_is_not_a_site_is_never_replaced(folder, capsys, distribution):
    assert build.main(["--out", str(folder), "--pyodide", str(folder)]) == 1
    assert "something other than a built site" in capsys.readouterr().err
    assert (folder / "index.html").read_text() == "front"


def test_a_failed_build_says_why_and_leaves_the_old_site(folder, capsys, distribution):
    (stamp := folder / "site" / build.STAMP).parent.mkdir(parents=True)
    stamp.touch()
    assert build.main(["--out", str(folder / "site"), "--pyodide", str(folder)]) == 1
    assert "has no pyodide-lock.json" in capsys.readouterr().err
    assert stamp.exists() and not list(folder.glob(".site-*"))


def test_a_file_of_pyodide_is_checked_and_a_download_is_kept(folder, distribution):
    right, wrong = hashlib.sha256(b"script").hexdigest(), "0" * 64
    with serve.serving(folder) as address:
        url = address.rstrip("/")
        for source, message in (url, "Could not download"), (folder, "is not the file"):
            with pytest.raises(SiteError, match=message):
                distribution.fetch(source, "some.mjs", wrong)
        distribution.fetch(url, "some.mjs", right)
    assert distribution.fetch(url, "some.mjs", right).read_text() == "script"
