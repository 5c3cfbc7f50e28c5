"""Tocsin as a user installs it: in a new environment, far from this checkout."""

import sys
import zipfile
from pathlib import Path

import pytest

from tests.cli.commands import ROOT, run
from testsupport.waiting import missing

pytestmark = [pytest.mark.wheel, pytest.mark.timeout(900)]

UV = Path(sys.executable).with_name("uv")
PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))
SHIPPED = [name for name in PACKAGES if name not in ("benchmarks", "tests", "testsupport")]


def succeed(command, folder):
    done = run(command, folder, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed([sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT], folder)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url():
    if not (ROOT / ".git").exists():
        missing("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    wanted = {
        str(path.relative_to(ROOT))
        for package in SHIPPED
        for path in (ROOT / package).rglob("*")
        if path.is_file()
        and "__pycache__" not in path.parts
        and not path.is_relative_to(ROOT / "infra/deploy")
    }

    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_demo_runs_from_a_folder_with_packages_of_the_same_names(source, request, tmp_path):
    environment, folder = tmp_path / "environment", tmp_path / "project"
    for package in SHIPPED:
        (folder / package).mkdir(parents=True)
        (folder / package / "__init__.py").write_text("raise SystemExit('not ours')")
    succeed([sys.executable, "-m", "venv", "--without-pip", environment], tmp_path)
    install = [UV, "pip", "install", "-p", environment, "-c", ROOT / "constraints.txt"]
    succeed([*install, request.getfixturevalue(source)], tmp_path)
    tocsin = environment / "bin/tocsin"

    assert "took over" in succeed([tocsin, "demo", "--exit", "--port", "0"], folder)

    # What the demo does not import must not need a development tool either.
    succeed(
        [environment / "bin/python", "-P", Path(__file__).with_name("import_all.py"), *SHIPPED],
        folder,
    )
    succeed([tocsin, "init"], folder)
