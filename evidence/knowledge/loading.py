"""Reads the built-in knowledge files and the user's, once in a process."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from pydantic import ValidationError

from domain.diagnosis import FaultKind
from domain.errors import BadInput
from evidence.knowledge.format import ClientError, Software
from infra.settings import Settings
from infra.settings.logs import ComplaintSettings

_BUILT_IN = Path(__file__).with_name("software")
# The file for what any program may say.
_ANY = "any"


@dataclass(frozen=True, eq=False)
class Knowledge:
    # The user's own first, and `any` last.
    software: tuple[Software, ...]
    own: tuple[Software, ...] = ()

    @cached_property
    def errors(self) -> list[ClientError]:
        """Those of the built-in files, with a cause above the symptoms that are printed with it."""
        return sorted(_errors_of(self.software[len(self.own) :]), key=_shallowness)

    def named(self, name: str | None) -> Software | None:
        return next((one for one in self.software if one.name == name), None)

    def recognised_in(self, text: str) -> Software | None:
        """The first whose name, driver, port or wording is in the text."""
        return next((one for one in self.software if one.recognise.signs.search(text)), None)

    def remedy(self, software: str | None, kind: FaultKind) -> str | None:
        """The software's remedy for that kind of fault, or else the general one."""
        files = filter(None, map(self.named, (software, _ANY)))
        return next((one.remedies[kind] for one in files if kind in one.remedies), None)


@cache
def built_in() -> Knowledge:
    return Knowledge(tuple(sorted(_read(_BUILT_IN), key=lambda one: one.name == _ANY)))


def knowledge_of(settings: Settings) -> Knowledge:
    """With the files of `knowledge.dirs`. Raises BadInput for one that cannot be used."""
    return _with(settings.knowledge.dirs)


def added_errors(settings: Settings) -> list[ComplaintSettings]:
    """The user's own, from `logs.complaints` and then from `knowledge.dirs`."""
    return [*settings.logs.complaints, *_errors_of(knowledge_of(settings).own)]


@cache
def words(name: str) -> re.Pattern[str]:
    """The expression of that name in words.toml, which matches in any case."""
    return re.compile("|".join(_words()[name]), re.IGNORECASE)


@cache
def _words() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))


def _errors_of(software: tuple[Software, ...]) -> list[ClientError]:
    return [
        row.model_copy(update={"software": None if one.name == _ANY else one.name})
        for one in software
        for row in one.errors
    ]


def _shallowness(row: ClientError) -> int:
    # A program's own pool is emptied by a server that is down, too.
    is_own_pool = row.kind == "connections" and row.blames == "service"
    return 2 if is_own_pool else {"down": 1, "slow": 3, "errors": 4}.get(row.kind, 0)


@cache
def _with(folders: tuple[Path, ...]) -> Knowledge:
    own = tuple(one for folder in folders for one in _read(folder))
    return Knowledge((*own, *built_in().software), own) if own else built_in()


def _read(folder: Path) -> list[Software]:
    if not folder.is_dir():
        raise BadInput(f"knowledge.dirs: {folder} is not a folder")
    return [_software(path) for path in sorted(folder.glob("[!.]*.toml"))]


def _software(path: Path) -> Software:
    try:
        return Software.model_validate(
            {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
        )
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise BadInput(f"{path}: {'; '.join(faults)}") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: {error}") from None
