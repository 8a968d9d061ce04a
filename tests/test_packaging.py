"""The declared dependencies, their pins, the wheel, and the Makefile's choice of interpreter."""

import ast
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def parse_requirements(lines):
    requirements = map(Requirement, lines)
    return {canonicalize_name(requirement.name): requirement for requirement in requirements}


def iter_sources():
    for path in (ROOT / "cmgl_utils").rglob("*.py"):
        yield path.read_text("utf-8")
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        yield from (c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code")


def test_every_imported_library_is_declared():
    modules = set()
    for node in (node for source in iter_sources() for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module.partition(".")[0])
    modules -= {"cmgl_utils", *sys.stdlib_module_names}
    declared = parse_requirements([*PROJECT["dependencies"], *EXTRAS["atlas"]])
    providers = packages_distributions()
    assert {"torch", "nbformat", "yaml", "IPython"} <= modules
    assert [m for m in modules if not declared.keys() & map(canonicalize_name, providers[m])] == []


def test_constraints_pin_every_dependency_within_its_range():
    pins = parse_requirements((ROOT / "constraints.txt").read_text("utf-8").splitlines())
    for name, declared in parse_requirements([*PROJECT["dependencies"], *EXTRAS["test"]]).items():
        (pin,) = pins[name].specifier
        assert pin.operator == "==", name
        assert pin.version in declared.specifier, name


def test_make_rejects_another_python_version_before_installing(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    result = subprocess.run(["make", "test"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert "Python 3.99 is required: run 'uv python install 3.99'" in result.stderr.splitlines()[0]
    assert not (tmp_path / ".venv").exists()


@pytest.mark.slow
def test_wheel_contains_book_and_builtin_data(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*install, ROOT], cwd=tmp_path, check=True, capture_output=True)
    program = (
        "import cmgl_utils as c; from cmgl_utils.reporting.execute import SOURCE, find_chapters; "
        "print(SOURCE.name, len(find_chapters([])), len(c.load_cohort('tcga-acc')))"
    )
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path / "site", capture_output=True, check=True
    )
    chapter_count = len(list(ROOT.glob("notebooks/*.ipynb")))
    assert process.stdout.split() == [b"cmgl_book", b"%d" % chapter_count, b"92"]
