"""Reads the settings file and the environment, and explains what is wrong with them."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from domain.errors import BadSettings
from domain.text import decoded
from infra.settings.root import Settings
from infra.settings.runtime import SHORTEST_SECRET
from infra.settings.section import settings_folder

_PREFIX = "TOCSIN_"
_STANDARD_VARIABLES = {"REDIS_URL": "redis_url", "PORT": "port"}


def settings_path() -> Path | None:
    """The file in use, if any."""
    if named := os.environ.get("TOCSIN_CONFIG"):
        return Path(named)
    return path if (path := Path("tocsin.toml")).exists() else None


def load_settings() -> Settings:
    path = settings_path()
    values = _read(path) if path else {}
    for keys, value in _from_environment():
        table = values
        for key in keys[:-1]:
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise BadSettings(f"{'.'.join(keys)} cannot be set alone: set all of {key} as JSON")
        table[keys[-1]] = value
    return settings_from(values, path.parent if path else Path())


def settings_from(values: Mapping[str, Any], folder: Path = Path()) -> Settings:
    """Validate settings given as data. Relative paths count from `folder`."""
    token = settings_folder.set(folder)
    try:
        settings = Settings.model_validate(_expanded(dict(values), ()))
        settings.masking.secrets.extend(map(SecretStr, _secrets_named(values)))
        return settings
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors())
        raise BadSettings(f"the settings are wrong:\n{problems}") from None
    finally:
        settings_folder.reset(token)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decoded(path.read_bytes()))
    except OSError as error:
        raise BadSettings(f"cannot read the settings file {path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise BadSettings(f"{path} is not valid TOML: {error}") from None


def _from_environment() -> Iterator[tuple[list[str], Any]]:
    for variable, name in _STANDARD_VARIABLES.items():
        if value := os.environ.get(variable):
            yield [name], value
    for variable, value in sorted(os.environ.items()):
        if not variable.startswith(_PREFIX) or not value:
            continue
        keys = variable.removeprefix(_PREFIX).lower().split("__")
        # Kubernetes sets TOCSIN_PORT=tcp://... and its kin for a Service named tocsin, so a
        # variable is ours only if it is nested, or is or nearly is a setting.
        known = get_close_matches(keys[0], Settings.model_fields, cutoff=0.85)
        if (known or len(keys) > 1) and not value.startswith("tcp://"):
            yield keys, _structured(value)


def _structured(value: str) -> Any:
    try:
        return json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError:
        return value


def _expanded(value: Any, at: tuple[str, ...]) -> Any:
    """Replace ${NAME} and ${NAME:-default} in every string; $${ stands for a plain ${."""
    if isinstance(value, dict):
        return {key: _expanded(item, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, (*at, str(index))) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def look_up(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        found = os.environ.get(match[2]) or match[3]
        if found is None and match[2] not in os.environ:
            raise BadSettings(f"{'.'.join(at)} names the variable {match[2]}, which is not set")
        return found or ""

    return re.sub(r"(\$)?\$\{(\w+)(?::-([^}]*))?\}", look_up, value)


def _secrets_named(values: Mapping[str, Any]) -> set[str]:
    """Values of variables that are secrets by their names, wherever the settings use them."""
    names = re.findall(r"(?i)\$\{(\w*(?:token|secret|key|pass|auth|hook|cred)\w*)", repr(values))
    found = {os.environ.get(name, "") for name in names}
    return {value for value in found if len(value) >= SHORTEST_SECRET}


def _explain(problem: ErrorDetails) -> str:
    place = ".".join(str(key) for key in problem["loc"]) or "settings"
    if problem["type"] != "extra_forbidden":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
    *section, name = problem["loc"]
    names = _names_in(section)
    if nearest := get_close_matches(str(name), names, n=1, cutoff=0.5):
        return f"{place}: unknown setting; did you mean {nearest[0]}?"
    return f"{place}: unknown setting; the names here are {', '.join(names)}"


def _names_in(section: Sequence[str | int]) -> list[str]:
    model: type[BaseModel] = Settings
    named_entry = False
    for key in section:
        field = None if named_entry else model.model_fields.get(str(key))
        named_entry = field is not None and getattr(field.annotation, "__origin__", None) is dict
        if field:
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
