"""The code in the README and the docs runs, and what they point to is there."""

import re
import shlex

import pytest

import rllib_tools
from rllib_tools.training.experiment import build_experiment
from rllib_tools.training.yaml_file import read_yaml
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Only `make test-all` runs these.
SLOW = {"trackers.md"}
# Commands that wait for a person or a browser, by the test that takes them from the page.
RUN_ELSEWHERE = {
    "incidents.md": "tests/analysis/test_incidents.py",
    "viewer.md": "tests/viewer/test_server.py",
}


def blocks(page, *languages):
    """The language and the text of each such block of code, in the page's order."""
    pattern = rf"^```({'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(*languages, slow=()):
    pages = [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.name in slow else [])
        for page in PAGES
        if blocks(page, *languages)
    ]
    return pytest.mark.parametrize("page", pages)


def commands_in(text):
    """Each line's arguments, and the exit status that its comment gives."""
    for line in text.splitlines():
        status = re.search(r"# exits with (\d)$", line)
        yield shlex.split(line, comments=True)[1:], int(status[1]) if status else 0


@pages_with("python", "console", slow=SLOW)
@pytest.mark.usefixtures("ray_instance")
def test_code_and_commands_run(page, cli, said):
    names = {"__name__": "page"}
    for language, text in blocks(page, "python", "console"):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for arguments, status in commands_in(text):
            cli(*arguments, status=status)
    for name, value in names.items():
        if name.startswith("test_"):
            value()
    if "algorithm" in names:
        names["algorithm"].stop()
    assert not said("failed") + said("matches nothing") + said("Cannot")


@pages_with("yaml")
def test_yaml_loads(page, tmp_path):
    for _, text in blocks(page, "yaml"):
        (tmp_path / "c.yaml").write_text(text)
        assert build_experiment(read_yaml(tmp_path / "c.yaml")).config.env


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_escapes_the_tests(page):
    def commands(*languages):
        text = "".join(text for _, text in blocks(page, *languages))
        return set(re.findall(r"^\W*(?:run: )?(rllib-tools .*?)(?: +#.*)?$", text, re.MULTILINE))

    not_run = commands("sh", "bash", "shell", "yml") - commands("console")
    if page.name in RUN_ELSEWHERE:
        assert f"{page.parent.name}/{page.name}" in (ROOT / RUN_ELSEWHERE[page.name]).read_text()
    else:
        assert not not_run


def test_the_api_reference_has_every_public_name():
    page = (ROOT / "docs/reference/api.md").read_text()
    listed = re.findall(r"^::: .*\.(\w+)$", page, re.MULTILINE)
    assert set(rllib_tools.__all__) <= set(listed)


def test_links_and_named_tests_exist():
    tests = {path.name for path in (ROOT / "tests").rglob("test_*.py")}
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"`(test_\w+\.py)`", text)) <= tests
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]


def test_the_readme_repeats_the_measured_figures():
    def ratios(page):
        return set(re.findall(r"\b\d+\.\d+x", page.read_text()))

    assert set() < ratios(ROOT / "README.md") <= ratios(ROOT / "docs/reference/performance.md")
