"""Runs the examples of docs/plugins.md, as the plugin that they make up."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from undermark import registry

GUIDE = Path(__file__).parents[2] / "docs" / "plugins.md"
BLOCKS = re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```$", GUIDE.read_text("utf-8"))


def test_the_guide_shows_every_hook_in_code_that_is_run():
    assert all(file for language, file, _ in BLOCKS if language == "python")
    shown = re.findall(r"def (undermark_\w+)", "".join(code for _, _, code in BLOCKS))
    assert sorted(shown) == sorted(each for each in dir(registry.hookspecs) if "undermark_" in each)


def test_the_guides_plugin_passes_its_own_tests(tmp_path):
    (tmp_path / "guide").mkdir()
    for _, file, code in BLOCKS:
        if file:
            with (tmp_path / file).open("a", encoding="utf-8") as joined:
                joined.write(code + "\n")
    # What pip would write. Installing it for real would change every other test's listings.
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    ((name, module),) = project["entry-points"]["undermark"].items()
    (info := tmp_path / "guide-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[undermark]\n{name} = {module}\n")
    tests = (tmp_path / "test_guide.py").read_text()
    calls = "".join(f"{test}()\n" for test in re.findall(r"def (test_\w+)", tests))
    done = subprocess.run(
        [sys.executable, "-c", tests + calls],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert calls
    assert done.returncode == 0, done.stderr
    assert "skipped" not in done.stderr
