"""Reads Markdown into front matter and sections of blocks, each with its lines in the file."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import yaml

from infra.bounded_yaml import yaml_documents

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.S)
_FIELD = re.compile(r"^([\w-]+)[ \t]*[:=][ \t]*(.*)$", re.M)
# Begun only at the first of a run of backticks, or a long run would take quadratic time.
_CODE_SPAN = re.compile(r"((?<!`)`++[^`]++`++)")
_DECORATION = re.compile(
    r"<!--.*?(?:-->|\Z)|<summary>.{0,200}?</summary>|\{\{[<%].{0,200}?[>%]\}\}|\{#[\w-]+\}"
    r"|!\[[^\]]{0,200}\]\([^)]{0,500}\)|\*\*|^\[[ xX]\] "
    r"|</?(?:details|div|span|p|a|b|i|em|strong|br|img|ul|ol|li|h[1-6])(?: [^>]{0,500})?/?>",
    re.S,
)
_LINK = re.compile(
    r"(?<!`)`++[^`]++`++|\[(?P<text>[^\]]{1,200})\](?:\((?P<url>[^)\s]{0,500})[^)]{0,200}\)|\[\d+\])"
)
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f]")
_PLACEHOLDER = re.compile(r"\W*(?:(?:todo|tbd)\b.*|n/a\W*)?", re.I)
# Many runbooks use a bold line, or a short one that ends in a colon, where a heading would go.
_LABEL = re.compile(r"(?:\*\*|__)([^*_\n]{2,40}?):?(?:\*\*|__):?|(\w+(?: \w+){0,2}):")
LABEL_LEVEL = 7


@dataclass(frozen=True, slots=True)
class Block:
    kind: Literal["prose", "code", "bullet", "numbered"]
    text: str
    lines: tuple[int, int]


@dataclass(slots=True)
class Section:
    """A heading and what lies under it up to the next. Text before any heading has level 0."""

    heading: str
    level: int
    line: int
    blocks: list[Block] = field(default_factory=list)

    @property
    def last_line(self) -> int:
        return self.blocks[-1].lines[1] if self.blocks else self.line


@dataclass(frozen=True)
class Page:
    front_matter: dict[str, Any]
    sections: list[Section]
    front_matter_is_valid: bool


def read_page(text: str) -> Page:
    text = unicodedata.normalize("NFC", _CONTROLS.sub("", re.sub(r"\r\n?", "\n", text)))
    fields: dict[Any, Any] | None = {}
    if (front := _FRONT_MATTER.match(text)) and _FIELD.search(front[2] or "empty:"):
        fields = _fields(front[1], front[2] or "")
        text = "\n" * front[0].count("\n") + text[front.end() :]
    valid = fields is not None
    if front and fields is None:
        # An unquoted colon in a title is the usual fault, and the names are still worth having.
        fields = {key: value for key, value in _FIELD.findall(front[2]) if key != "action"}
    lowered = {str(key).lower(): value for key, value in (fields or {}).items()}
    return Page(lowered, _sections(_parser().parse(text), text.split("\n")), valid)


def _fields(fence: str, source: str) -> dict[Any, Any] | None:
    try:
        documents = [tomllib.loads(source)] if fence == "+++" else yaml_documents(source)
    except (yaml.YAMLError, ValueError):
        return None
    parts = [one for one in documents if one]
    if not all(isinstance(one, dict) for one in parts):
        return None
    return {key: value for one in parts for key, value in one.items()}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import, and there may be no runbooks

    # Blocks only: it is several times faster, and leaves commands exactly as they were written.
    return MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])


def _sections(tokens: Sequence["Token"], source: list[str]) -> list[Section]:
    sections = [Section("", 0, 1)]
    for group in _groups(tokens):
        first = group[0]
        start, end = first.map or (0, 0)
        while end > start + 1 and not source[end - 1].strip():
            end -= 1
        if first.type == "heading_open":
            sections.append(Section(_plain(group[1].content), int(first.tag[1]), start + 1))
        elif first.type == "paragraph_open" and (label := _LABEL.fullmatch(group[1].content)):
            sections.append(Section(label[1] or label[2], LABEL_LEVEL, start + 1))
        elif not _PLACEHOLDER.fullmatch(text := _text(group)):
            sections[-1].blocks.append(Block(_kind(first), text, (start + 1, end)))
    return sections


def _groups(tokens: Sequence["Token"]) -> Iterator[list["Token"]]:
    """The tokens of each top-level block, where a list item or a table row is a block."""
    group: list[Token] = []
    for token in tokens:
        wraps = token.tag in ("ul", "ol", "table", "thead", "tbody")
        if group or not wraps:
            group.append(token)
            if token.level == group[0].level and token.nesting <= 0:
                yield group
                group = []


def _kind(token: "Token") -> Literal["prose", "code", "bullet", "numbered"]:
    if token.type == "list_item_open":
        return "numbered" if token.info else "bullet"
    return "code" if token.type in ("fence", "code_block") else "prose"


def _text(group: list["Token"]) -> str:
    text = ""
    joint = " "
    for token in group:
        if token.type in ("fence", "code_block"):
            part = _code(token.content)
        elif token.type in ("inline", "html_block"):
            part = _plain(token.content)
        else:
            if token.type in ("list_item_open", "td_open", "th_open"):
                joint = " " if text.endswith((":", ".", "?")) else "; "
            continue
        if part:
            joint = "\n" if part.startswith("```") or text.endswith("```") else joint
            text = f"{text}{joint}{part}" if text else part
            joint = " "
    return text


def _code(source: str) -> str:
    lines = [line.rstrip() for line in source.split("\n") if not _is_filler(line)]
    if len(lines) == 1 and "`" not in lines[0]:
        return f"`{lines[0].strip().removeprefix('$ ')}`"
    return "\n".join(["```", *lines, "```"]) if lines else ""


def _is_filler(line: str) -> bool:
    return not line.strip() or line.lstrip("# ").startswith("TODO")


def _plain(source: str) -> str:
    parts = _CODE_SPAN.split(source)
    parts[::2] = [_DECORATION.sub("", part) for part in parts[::2]]
    return " ".join(_LINK.sub(_unlinked, "".join(parts)).split())


def _unlinked(link: re.Match[str]) -> str:
    if link["text"] is None:  # a code span, where brackets are code
        return link[0]
    if link["text"].isdigit():  # a footnote
        return ""
    return f"{link['text']} ({link['url']})" if "://" in (link["url"] or "") else link["text"]
