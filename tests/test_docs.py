"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import raycast

from fewsplat.cli.commands import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    raycast.write("photos", raycast.views(5, step=5.0))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert names["metrics"]["psnr"] > 28 and names["means"].grad.any() and Path("scene.spz").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    text = page.read_text("utf-8")
    for line in re.findall(r"^fewsplat ([a-z-]+ .*)", "\n".join(text.split("```")[1::2]), re.MULTILINE):
        command, *arguments = shlex.split(line, comments=True)
        parse(command, "", arguments)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
