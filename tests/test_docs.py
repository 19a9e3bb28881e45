"""The code in the README and the docs runs, and what they point to is there."""

import re
import shlex

import pytest

import rllib_tools
from rllib_tools.training.experiment import build_experiment
from rllib_tools.training.yaml_file import read_yaml
from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    def marks(page):
        return [pytest.mark.slow] * ((page.name, language) == ("trackers.md", "python"))

    pages = [pytest.param(p, id=p.name, marks=marks(p)) for p in PAGES if blocks(p, language)]
    return pytest.mark.parametrize("page", pages)


@pages_with("python")
@pytest.mark.usefixtures("ray_instance")
def test_python_runs(page, tmp_path, monkeypatch, said):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for command in "".join(blocks(page, "console")).splitlines():
        python("-m", "rllib_tools", *shlex.split(command)[1:], cwd=tmp_path)
    if "algorithm" in names:
        names["algorithm"].stop()
    assert not said("failed") + said("matches nothing") + said("Cannot")


@pages_with("yaml")
def test_yaml_loads(page, tmp_path):
    for block in blocks(page, "yaml"):
        (tmp_path / "c.yaml").write_text(block)
        assert build_experiment(read_yaml(tmp_path / "c.yaml")).config.env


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
