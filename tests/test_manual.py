"""The manual's `python` blocks run, a page at a time, and the manual builds with no broken link."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import apportion

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    str(page.relative_to(ROOT)): blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(PAGES[page]), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_manual_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "two_stage_delta" in (tmp_path / "reference" / "index.html").read_text(encoding="utf-8")


def test_reference_lists_every_public_name():
    listed = re.findall(r"^::: apportion\.(\w+)$", (ROOT / "docs" / "reference.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(apportion.__all__)
