"""The docs' examples load, and the commands, flags, targets and pages that they name exist."""

import re
import shlex
import tomllib
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from cli.main import tocsin as root_command
from cli.samples import warehouse
from evidence.knowledge.format import Software
from infra.settings import settings_from
from tests.cli.commands import ROOT, tocsin

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SHELLS = ("sh", "bash", "shell", "console")
# These need no server and no file but the sample warehouse.
RUNS_ALONE = re.compile(
    r"(init|graph|--version|([a-z]+ )*--help|check --warehouse sqlite:///warehouse\.db)( --[a-z]+)*"
)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens_of(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def command_lines(page):
    for token in tokens_of(page):
        if token.type == "code_inline":
            yield token.content
        elif token.type == "fence" and token.info in SHELLS:
            yield from token.content.replace("\\\n", " ").splitlines()


def uses_of(program, page):
    """The arguments of each use of a program, up to a pipe, a comment or the like."""
    start = rf"(?:^|[|;&] |\$\()\s*(?:\$ )?(?:\w+=\S* )*(?:\S*/)?{program} "
    for line in command_lines(page):
        yield from map(str.strip, re.findall(rf"{start}(.*?)(?= [|>#&]|;|\)|$)", line))


def unknown_words(arguments):
    command, unknown = root_command, []
    context = click.Context(command)
    for word in shlex.split(re.sub(r"[\[\]]", "", arguments)):
        if word.startswith("-") and word != "-":
            flags = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
            unknown += {word.partition("=")[0]} - flags - {"-h", "--help"}
        elif isinstance(command, click.Group) and re.fullmatch(r"[a-z][a-z|-]*", word):
            choices = word.split("|")
            if absent := set(choices) - set(command.list_commands(context)):
                return [*unknown, *absent]
            command = command.get_command(context, choices[-1])
    return unknown


def anchors_of(page):
    tokens = list(MarkdownIt().parse(page.read_text()))
    titles = [tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for token in tokens_of(page):
        link = urlsplit(token.attrGet("href") or token.attrGet("src") or "")
        if link.scheme or not (link.path or link.fragment):
            continue
        target = page.parent / unquote(link.path) if link.path else page
        has_anchor = link.fragment and target.suffix == ".md"
        if not target.exists() or (has_anchor and link.fragment not in anchors_of(target)):
            yield link.geturl()


@every_page
def test_each_toml_example_loads_as_settings_or_knowledge(page, monkeypatch):
    for token in tokens_of(page):
        if token.type == "fence" and token.info == "toml":
            for name in re.findall(r"\$\{(\w+)\}", token.content):
                is_url = re.search("URL|WEBHOOK$", name)
                value = f"https://example.com/{name}" if is_url else f"{name.replace('_', ''):a<32}"
                monkeypatch.setenv(name, value)
            values = tomllib.loads(token.content)
            if named := re.match(r"# knowledge/(\w+)\.toml", token.content):
                Software.model_validate({"name": named[1], **values})
            else:
                settings_from(values)


@every_page
def test_each_command_flag_target_and_link_exists(page):
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), flags=re.M)
    modules = [use.split()[1] for use in uses_of("python", page) if use.startswith("-m ")]

    assert [
        *(f"tocsin {use}" for use in uses_of("tocsin", page) if unknown_words(use)),
        *(f"make {use}" for use in uses_of("make", page) if use.split()[0] not in targets),
        *(f"python -m {name}" for name in modules if name.islower() and not find_spec(name)),
        *broken_links(page),
    ] == []


def test_the_commands_that_can_run_alone_do(tmp_path):
    uses = {use for page in PAGES for use in uses_of("tocsin", page) if RUNS_ALONE.fullmatch(use)}
    assert "init" in uses
    for number, use in enumerate(sorted(uses)):
        (folder := tmp_path / str(number)).mkdir()
        if finds_faults := use.startswith("check --warehouse"):
            warehouse.build(folder)
        done = tocsin(folder, *use.split())
        assert done.returncode == finds_faults, f"tocsin {use}: {done.stderr}"


def test_these_checks_notice_a_page_that_is_wrong(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# Title\n`tocsin up --port 1`, [a](#title), [b](#nowhere), [c](gone.md)\n"
        "```sh\nA=1 .venv/bin/tocsin up \\\n --prot 1 | jq -r .\ntocsin dmeo # no\n```\n"
    )

    assert [unknown_words(use) for use in uses_of("tocsin", page)] == [[], ["--prot"], ["dmeo"]]
    assert list(broken_links(page)) == ["#nowhere", "gone.md"]
