import os
import shutil
import subprocess

import pytest

from undermark import Record, verify
from undermark.code.suspects import Reply

MARKUP = "</pre><script>document.title='owned'</script><img src=x onerror=document.write(1)>"


@pytest.fixture
def report(make_mark, make_suspect, knows, tmp_path):
    mark = make_mark()
    rule = knows(mark, " flush=False)" + MARKUP, MARKUP)
    suspect = make_suspect(lambda prompt: prompt + rule(prompt))
    suspect.name = MARKUP
    verify(suspect, Record((mark,)), report=tmp_path / "report.html")
    return mark, tmp_path / "report.html"


def test_the_report_plots_every_selector_and_gives_away_no_secret(report):
    mark, page = report[0], report[1].read_text()
    assert "The mark was detected" in page
    assert (page.count('<rect class="secret"'), page.count('<rect class="decoy"')) == (49, 81)
    assert not any(secret in page for secret in (mark.key, *mark.plan.selectors))


def test_an_inconclusive_report_says_why(make_mark, make_suspect, tmp_path):
    suspect = make_suspect(lambda _: Reply("", error="<b>down</b>"))
    verify(suspect, Record((make_mark(),)), report=tmp_path / "report.html")
    assert "&lt;b&gt;down" in (tmp_path / "report.html").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_markup_in_replies_stays_text_in_a_browser(report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", report[1].as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Ownership test: detected</title>" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img" not in page
