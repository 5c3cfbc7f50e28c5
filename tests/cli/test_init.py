import re
import sys
import tomllib

from infra.settings import settings_from
from tests.cli.commands import run, tocsin


def test_the_file_changes_nothing_as_written_and_every_example_in_it_loads(tmp_path, monkeypatch):
    assert tocsin(tmp_path, "init").returncode == 0
    text = (tmp_path / "tocsin.toml").read_text()
    assert tomllib.loads(text) == {}

    examples = re.sub(r"^#(?=\S)", "", text, flags=re.M)
    for name in re.findall(r'^\w+ = "\$\{(\w+)', examples, flags=re.M):
        monkeypatch.setenv(name, f"a-secret-for-{name}")
    settings = settings_from(tomllib.loads(examples), tmp_path)

    assert settings.runbooks.dir == tmp_path / "runbooks"
    assert set(settings.models.configured) == {"cheap", "strong"}
    assert settings.budget == settings_from({}).budget


def test_an_existing_file_is_replaced_only_by_force(tmp_path):
    (file := tmp_path / "mine.toml").write_text("port = 1")

    refused = tocsin(tmp_path, "init", TOCSIN_CONFIG=file)
    assert (refused.returncode, file.read_text()) == (2, "port = 1")
    assert "--force" in refused.stderr

    assert tocsin(tmp_path, "init", "mine.toml", "--force").returncode == 0
    assert "[runbooks]" in file.read_text()


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write file/tocsin.toml" in tocsin(tmp_path, "init", "file/tocsin.toml").stderr


def test_a_mistyped_command_gets_the_nearest_one(tmp_path):
    assert "'incidents'" in tocsin(tmp_path, "incident", "list").stderr


def test_help_is_quick_because_it_imports_no_library_but_click(tmp_path):
    script = (
        "import sys; before = set(sys.modules); from cli.main import tocsin;"
        "tocsin(['--help'], standalone_mode=False);"
        "packages = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(sorted(packages - sys.stdlib_module_names))"
    )
    printed = run([sys.executable, "-P", "-c", script], tmp_path).stdout
    assert printed.splitlines()[-1] == "['cli', 'click', 'domain']"


def test_investigating_a_cluster_dump_imports_no_client_and_no_runbook_library(tmp_path):
    unused = {"httpx", "httpx2", "lightkube", "markdown_it", "snowballstemmer", "redis"}
    script = (
        "import sys; from importlib.resources import files; from cli.main import tocsin;"
        "tocsin(['investigate', str(files('cli.samples') / 'cluster')], standalone_mode=False);"
        f"print(sorted({unused} & set(sys.modules)))"
    )
    printed = run([sys.executable, "-P", "-c", script], tmp_path).stdout
    assert printed.splitlines()[-1] == "[]"
