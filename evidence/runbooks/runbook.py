"""A runbook: a Markdown file, or one topic of a file that covers several."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from evidence.runbooks.markdown import LABEL_LEVEL, Page, Section, read_page
from evidence.words import IDENTIFIER

Role = Literal["meaning", "impact", "diagnosis", "fix", "aside"]

# What a section is for, by how its heading begins.
_ROLES: dict[Role, str] = {
    "aside": r"references?|see also|related|links?$|further|resources$|owner|contacts?|escalat"
    r"|change ?log|history|(?:table of )?contents|dashboards?|prevent|post-?mortem"
    r"|appendix|notes?$",
    "diagnosis": r"diagnos|investigat|triag|troubleshoot|debug|checks?$|first (?:look|checks?)"
    r"|(?:what|things) to check|how to (?:check|diagnose|investigate|tell)|confirm|analysis",
    "fix": r"mitigat|remed|resol(?:ution|ve|ving)\b|fix|solutions?|recovery|actions?\b"
    r"|respon[sd]e?$"
    r"|steps?\b|procedure|instructions|workaround|playbook|what (?:to|should \w+) do|do this"
    r"|how to (?:fix|resolve|respond|mitigate|recover)|rollback$|verif|validation$|checklist",
    "impact": r"impact|consequences?|severity|why (?:it|this) matters|risks?$",
    "meaning": r"meaning|summary|overview|description|symptoms?|background|context|about|purpose"
    r"|problem$|issue$|causes?\b|trigger|detection|signs|when (?:to use|this|it)|introduction"
    r"|what(?:'s|’s| is| does)? (?:it|this|happen|going|you)|alerts?(?: names?| details)?$",
}
_QUALIFIERS = r"(?:(?:immediate|initial|quick|possible|common|likely|root|next|known|the|user) )*"
_ROLE_TESTS = {
    role: re.compile(rf"[\W\d]*{_QUALIFIERS}(?:{words})", re.I) for role, words in _ROLES.items()
}
_TITLE_DRESSING = re.compile(
    r"^\W*(?:runbook|playbook|alert(?: name)?|sop|how-?to)\s*[:–—-]\s*|\s+(?:runbook|playbook)$"
    r"|^\W*(?-i:[A-Z]{2,4})-\d{2,}\W+",  # a number in a register: RB-014
    re.I,
)
_NAMES_ALERTS = re.compile(r"\W*alerts?(?: ?names?)?\s*[:;]", re.I)
_NAME_FIELDS = ("alert", "alerts", "alertname", "alertnames", "alert_name", "aliases", "name")
_KEYWORD_FIELDS = ("keywords", "tags", "service", "services", "description", "summary")
FOLDER_PAGES = frozenset({"readme", "index", "_index"})


@dataclass(frozen=True, eq=False)
class Runbook:
    path: str
    title: str
    # All that it is called: title, file name, and the alerts that it says it is for.
    names: tuple[str, ...]
    # Words that place it without naming it: folders, keywords, a topic's file's title.
    setting: str
    sections: tuple[tuple[Section, Role | None], ...]
    is_topic: bool = False
    action: dict[str, Any] | None = None
    # What is wrong with its front matter, to be told whenever it is offered.
    flaw: str | None = None

    @property
    def lines(self) -> tuple[int, int]:
        return self.sections[0][0].line, self.sections[-1][0].last_line


def read_runbooks(path: str, text: str) -> list[Runbook]:
    """The file as a whole, then each of its topics. An empty file has none."""
    page = read_page(text)
    sections = [section for section in page.sections if section.level or section.blocks]
    if not sections:
        return []
    file = PurePosixPath(path)
    stem = file.parent.name if file.stem.lower() in FOLDER_PAGES else file.stem
    head = _title_section(sections)
    titles = [*([head.heading] if head else []), *_strings(page, "title"), stem or file.stem]
    titles = [_undressed(title) for title in titles]
    roles = _with_roles(sections, head)
    topics = list(_topics(sections, head))
    declared = [*_strings(page, *_NAME_FIELDS), *_alerts_named(roles, topics)]
    setting = " ".join([*file.parent.parts, *_strings(page, *_KEYWORD_FIELDS)])
    action, flaw = _action(page)
    names = tuple(dict.fromkeys([*titles, *declared]))
    whole = Runbook(path, titles[0], names, setting, roles, action=action, flaw=flaw)
    return [whole, *(_topic(whole, topic) for topic in topics)]


def only_gives_role(heading: str) -> bool:
    """True of "Mitigation"; false of "Step 1: stop the writer", which is itself an instruction."""
    starts = filter(None, (test.match(heading) for test in _ROLE_TESTS.values()))
    return any(re.fullmatch(r"\w*\W*(?:steps)?", heading[start.end() :], re.I) for start in starts)


def _role_of(heading: str) -> Role | None:
    if IDENTIFIER.fullmatch(heading):
        return None
    return next((role for role, test in _ROLE_TESTS.items() if test.match(heading)), None)


def _title_section(sections: list[Section]) -> Section | None:
    """The first heading, if it is the only one of its rank and so speaks for the file."""
    first, *rest = [section for section in sections if section.level] or [sections[0]]
    if first.level == 1 and all(other.level > 1 or _role_of(other.heading) for other in rest):
        bare_role = _role_of(first.heading) and " " not in first.heading
        return None if bare_role else first
    outranks = all(other.level > first.level for other in rest)
    return (
        first
        if 0 < first.level < LABEL_LEVEL and outranks and not _role_of(first.heading)
        else None
    )


def _with_roles(
    sections: list[Section], head: Section | None
) -> tuple[tuple[Section, Role | None], ...]:
    """A subsection has the role of the section above it, unless its heading gives it one."""
    above: list[tuple[int, Role | None]] = []
    found = []
    for section in sections:
        above = [(level, role) for level, role in above if level < section.level]
        own = None if section is head else _role_of(section.heading)
        role = own or (above[-1][1] if above else None)
        above.append((section.level, role))
        found.append((section, role))
    return tuple(found)


def _topics(sections: list[Section], head: Section | None) -> Iterator[list[Section]]:
    """Headings that name a subject of their own, as in a page with one for each alert."""
    roles = _with_roles(sections, head)
    for at, (section, role) in enumerate(roles):
        names_alert = IDENTIFIER.fullmatch(_undressed(section.heading))
        if section is head or not (names_alert or (not role and 0 < section.level < LABEL_LEVEL)):
            continue
        end = at + 1
        while end < len(sections) and sections[end].level > section.level:
            end += 1
        if any(part.blocks for part in sections[at:end]):
            yield sections[at:end]


def _topic(whole: Runbook, sections: list[Section]) -> Runbook:
    # The file's action is not passed on: it was not written for this topic in particular.
    title = _undressed(sections[0].heading)
    roles = _with_roles(sections, sections[0])
    names = tuple(dict.fromkeys([title, sections[0].heading, *_alerts_named(roles, [])]))
    return Runbook(whole.path, title, names, f"{whole.setting} {whole.title}", roles, is_topic=True)


def _alerts_named(
    roles: tuple[tuple[Section, Role | None], ...], topics: list[list[Section]]
) -> Iterator[str]:
    """Names in a line such as "Alerts: DiskFull, DiskFilling", or under such a heading."""
    in_topics = {id(section) for topic in topics for section in topic}
    for section, role in roles:
        if role in (None, "meaning") and id(section) not in in_topics:
            for block in section.blocks:
                if _NAMES_ALERTS.match(f"{section.heading}:") or _NAMES_ALERTS.match(block.text):
                    yield from IDENTIFIER.findall(block.text)


def _undressed(title: str) -> str:
    return (_TITLE_DRESSING.sub("", title).strip("`\"' ") or title)[:120]


def _strings(page: Page, *keys: str) -> list[str]:
    values = [page.front_matter.get(key) for key in keys]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if isinstance(item, str) and item.strip()]


def _action(page: Page) -> tuple[dict[str, Any] | None, str | None]:
    if not page.front_matter_is_valid:
        return None, "its front matter is not valid, so any action in it was ignored"
    given = page.front_matter.get("action")
    if given is None:
        return None, None
    given = {"name": given} if isinstance(given, str) else given
    if isinstance(given, dict) and set(given) <= {"name", "arguments"}:
        name, arguments = given.get("name"), given.get("arguments") or {}
        if name and isinstance(name, str) and isinstance(arguments, dict):
            plain = _as_json({"name": name, "arguments": arguments})
            if plain is not None:
                return plain, None
    return None, "its action was ignored: write `action: NAME` or `action: {name, arguments}`"


def _as_json(value: dict[str, Any], limit: int = 4000) -> dict[str, Any] | None:
    """Encoded piece by piece, since YAML's aliases let a few lines stand for gigabytes."""
    text = ""
    try:
        for piece in json.JSONEncoder(default=str, allow_nan=False).iterencode(value):
            if len(text := text + piece) > limit:
                return None
    except (TypeError, ValueError):
        return None
    return dict(json.loads(text))
