"""The base and the value types of every section of the settings."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from domain.alerts import Severity
from domain.clock import read_duration
from domain.limits import usual_name

# The folder of the settings file, while it is being read.
settings_folder: ContextVar[Path] = ContextVar("settings_folder", default=Path())


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True
    )


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (seconds := read_duration(value)) is None:
        raise ValueError('give seconds, or a number and a unit such as "90s", "15m", "4h" or "7d"')
    return seconds


def _beside_settings(path: Path) -> Path:
    return (settings_folder.get() / path.expanduser()).absolute()


def _web_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message would quote the URL, which may hold a secret
        usable = False
    if not usable or " " in parts.netloc:
        raise ValueError("give a URL that starts with http:// or https://")
    return url


def _secret_url(url: SecretStr) -> SecretStr:
    _web_url(url.get_secret_value())
    return url


def _one_line(secret: SecretStr) -> SecretStr:
    # A secret read from a file often ends in a newline, which no header can carry.
    text = secret.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("give one line of ASCII text")
    return SecretStr(text)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return text


def _label_test(text: str) -> str:
    if text.startswith("~"):
        _pattern(text[1:])
    return text


def _by_usual_names(match: dict[str, str]) -> dict[str, str]:
    if "severity" in match:
        raise ValueError("access cannot go by severity, which changes as an incident goes on")
    if len(usual := {usual_name(name): test for name, test in match.items()}) < len(match):
        raise ValueError("give each place once: one spelling stands for them all")
    return usual


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]
Period = Annotated[Seconds, Field(gt=0)]
# Annotates a list for which one string may stand.
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
# A relative path counts from the settings file.
LocalPath = Annotated[Path, AfterValidator(_beside_settings)]
WebUrl = Annotated[str, AfterValidator(_web_url)]
HeaderSecret = Annotated[SecretStr, AfterValidator(_one_line)]
SecretUrl = Annotated[HeaderSecret, AfterValidator(_secret_url)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Headers = dict[Name, HeaderSecret]
Pattern = Annotated[str, AfterValidator(_pattern)]
# Label name to value. A value that starts with "~" is a regular expression for the whole value.
LabelMatch = dict[str, Annotated[str, AfterValidator(_label_test)]]
AccessMatch = Annotated[LabelMatch, AfterValidator(_by_usual_names)]


def matches(wanted: Mapping[str, str], labels: Mapping[str, str], severity: Severity) -> bool:
    """Whether the labels pass every test of a `LabelMatch`. A missing label counts as empty.

    The label `severity` is in Tocsin's own words, whatever the sender called it.
    """
    labels = {**labels, "severity": severity}
    return all(
        re.fullmatch(test[1:], labels.get(name, ""))
        if test.startswith("~")
        else labels.get(name, "") == test
        for name, test in wanted.items()
    )


def _zone(name: str) -> str:
    if spelled := {zone.lower(): zone for zone in available_timezones()}.get(name.lower()):
        return spelled
    raise ValueError('not a time zone; give a name such as "Europe/Berlin"')


Zone = Annotated[str, AfterValidator(_zone)]
