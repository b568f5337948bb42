"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import aclbench

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(text):
    """Each with its exit code. A comment says if it needs what a test lacks."""
    for line in re.findall(
        r"^(?:\$ )?aclbench [a-z]+\b.*", "".join(re.findall(r"```.*?```", text, re.S)), re.M
    ):
        command, _, comment = line.removeprefix("$ ").partition("#")
        if "needs" not in comment:
            yield (
                tuple(shlex.split(command)[1:]),
                int(found[1]) if (found := re.search(r"exits (\d)", comment)) else 0,
            )


@pytest.mark.usefixtures("few_rounds")
def test_the_commands_of_the_readme_and_the_guides_run(cli):
    Path("examples").symlink_to(ROOT / "examples")
    every = dict(
        one for page in ("docs/guides.md", "README.md") for one in commands((ROOT / page).read_text())
    )
    assert {arguments[0] for arguments in every} >= {
        "run",
        "profile",
        "import",
        "compare",
        "report",
        "doctor",
    }
    for arguments, code in every.items():
        result = cli(*arguments)
        # A busy host may fail the doctor's test of steadiness.
        assert result.code in ({0, 1} if arguments == ("doctor",) else {code}), (arguments, result.err)
        assert result.text


@pytest.mark.usefixtures("few_rounds")
def test_the_lines_for_a_projects_pytest_pass(tmp_path):
    Path("examples").symlink_to(ROOT / "examples")
    (source,) = re.findall(r"```python\n(def test_.*?)```", (ROOT / "docs/own-kernels.md").read_text(), re.S)
    exec(source, found := {"aclbench": aclbench})
    found["test_every_block_size_is_right"](tmp_path / "store")
    assert len(aclbench.load(results=tmp_path / "store")) == 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}, (
                target
            )
