"""Finds the runbook that an alert points to, by URL or by name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, unquote, urlsplit

from evidence.runbooks.runbook import FOLDER_PAGES, Runbook
from evidence.runbooks.vocabulary import is_specific
from evidence.words import compact, terms, words

_EXTENSION = re.compile(r"\.(?:md|markdown|mdx|html?)$", re.I)
# An ordering number or a wiki's page id, before or after the name.
_PAGE_ID = re.compile(r"^\d{1,3}[-_. ](?<!^[45]\d\d.)|-[\da-f]{32}$")


class Names:
    def __init__(self, runbooks: Iterable[Runbook]) -> None:
        self._named: dict[str, list[Runbook]] = defaultdict(list)
        self._topics: dict[str, list[Runbook]] = defaultdict(list)
        self._folders: set[str] = set()
        for runbook in runbooks:
            spellings = {text for name in runbook.names for text in (name, _PAGE_ID.sub("", name))}
            if runbook.is_topic:
                # A heading such as "Warning" names no alert.
                spellings = {text for text in spellings if any(map(is_specific, terms(text)))}
            for key in set(map(compact, spellings)) - {""}:
                self._named[key].append(runbook)
            if runbook.is_topic:
                self._topics[runbook.path].append(runbook)
            else:
                self._folders.update(_folders_of(runbook))

    def by_name(self, name: str, labels: Mapping[str, str]) -> Runbook | None:
        named = self._named.get(key := compact(name), [])
        # A page copied from another often keeps its title, so the file's name breaks a tie.
        filed = [book for book in named if not book.is_topic and _file_name(book) == key]
        return _the_one(named, labels) or _the_one(filed, labels)

    def by_url(self, url: str, labels: Mapping[str, str]) -> Runbook | None:
        """The URL is never fetched: its end is compared with paths, titles and headings."""
        try:
            parts = urlsplit(url.strip().replace("\\", "/"))
        except ValueError:
            return None
        anchor = compact(unquote(parts.fragment))
        in_query = [value for _, value in parse_qsl(parts.query) if _EXTENSION.search(value)]
        # Some sites put the page's path after "#/", or in the query.
        for path in (parts.path, *in_query, *([parts.fragment] if "/" in parts.fragment else [])):
            if page := self._page(unquote(path), labels):
                topics = self._topics.get(page.path, [])
                return next((t for t in topics if anchor in map(compact, t.names)), page)
        return None

    def _page(self, path: str, labels: Mapping[str, str]) -> Runbook | None:
        steps = [step for step in _EXTENSION.sub("", path.rstrip("/")).split("/") if step]
        if len(steps) > 1 and steps[-1].lower() in FOLDER_PAGES:
            steps.pop()
        if not steps:
            return None
        name, folders = compact(steps[-1]), [compact(step) for step in steps[:-1]]
        named = self._named.get(name) or self._named.get(compact(_PAGE_ID.sub("", steps[-1])), [])
        ranks = {
            page: (_shared_ending(folders, _folders_of(page)), name == _file_name(page))
            for page in named
            if not page.is_topic
        }
        best = max(ranks.values(), default=(0, False))
        if not best[0] and folders and folders[-1] in self._folders:
            return None  # payments/latency is not checkout/latency
        return _the_one([page for page, rank in ranks.items() if rank == best], labels)


def _file_name(runbook: Runbook) -> str:
    return compact(PurePosixPath(runbook.path).stem)


def _folders_of(runbook: Runbook) -> list[str]:
    *folders, file = runbook.path.split("/")
    is_folder_page = file.rpartition(".")[0].lower() in FOLDER_PAGES
    return [compact(folder) for folder in (folders[:-1] if is_folder_page else folders)]


def _shared_ending(ours: list[str], theirs: list[str]) -> int:
    same = [a == b for a, b in zip(reversed(ours), reversed(theirs), strict=False)]
    return same.index(False) if False in same else len(same)


def _the_one(candidates: list[Runbook], labels: Mapping[str, str]) -> Runbook | None:
    """Of several with one name, the one whose folder or keywords the labels name; else none."""
    candidates = [runbook for runbook in candidates if not runbook.is_topic] or candidates
    if len(candidates) < 2:
        return next(iter(candidates), None)
    said = set(words(" ".join(value for key, value in labels.items() if key != "alertname")))
    votes = [len(said.intersection(words(runbook.setting))) for runbook in candidates]
    return candidates[votes.index(max(votes))] if votes.count(max(votes)) == 1 else None
