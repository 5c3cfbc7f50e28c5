"""Finds the addresses in an environment variable, an argument or a configuration file."""

import re
from typing import NamedTuple

_LONGEST_TEXT = 65_536
_HOST = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_PORT = r"(?P<port>[1-9]\d{1,4})"
_END = r"(?![\w:@-]|\.\w)"
# A password may hold a slash or an @, so all up to the last @ of the word is passed over.
_URL = re.compile(
    rf"(?<![a-z+])(?P<scheme>[a-z+]{{2,20}}):///?(?:[^\s\"']{{0,512}}@)?+"
    rf"(?P<host>{_HOST})(?::{_PORT})?{_END}"
)
_PAIR = re.compile(rf"(?<![\w./:@$-])(?P<host>(?=[\d.-]{{0,253}}[a-z]){_HOST}):{_PORT}{_END}")
_NAMES_A_HOST = re.compile(r"(?i)(?:host(?:name)?|addr(?:esse?)?|server|endpoint)s?$")
_OF_A_SERVICE = re.compile(rf"{_HOST}\.svc(?:\.cluster\.local)?")
# How an init container waits for a server.
_AWAITED = re.compile(
    r"(?:\bnc (?:-[a-z]{1,4} ?(?:\d{1,3} )?){1,4}(?<= )|\bnslookup "
    r"|\b(?:mysqladmin|pg_isready|redis-cli) (?:ping )?-h ?)"
    rf"(?P<host>(?=[a-z]){_HOST})(?: (?:-[pP] )?{_PORT})?(?![\w.$-])"
)
# As in `host: db` of YAML, `db.host=db` of properties or `Host=db;` of a connection string.
_HOST_SETTING = re.compile(rf"""(?:[Hh]ost|HOST|Server)["']? ?[:=] ?["']?(?P<host>{_HOST}){_END}""")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NOT_NETWORK = ("file", "unix", "classpath", "s3", "gs", "sqlite", "kubernetes", "spiffe")
_NOT_HOSTS = re.compile(r"localhost|true|false|none|null|(?:0|127)\.[\d.]+|\d+")


class Address(NamedTuple):
    host: str
    port: int | None = None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


def addresses_in(name: str, text: str) -> list[Address]:
    """`name` is the variable's or the key's. Only one that speaks of a host makes a word one."""
    text = text[:_LONGEST_TEXT].strip()
    found = [
        Address(url["host"], int(url["port"] or 0) or _DEFAULT_PORTS.get(url["scheme"]))
        for url in (_URL.finditer(text) if "://" in text else ())
        if url["scheme"] not in _NOT_NETWORK
    ]
    found += (Address(pair["host"], int(pair["port"])) for pair in _PAIR.finditer(text))
    found += (Address(setting["host"]) for setting in _HOST_SETTING.finditer(text))
    found += (
        Address(one["host"], int(one["port"] or 0) or None) for one in _AWAITED.finditer(text)
    )
    hosts, form = text.split(","), _HOST if _NAMES_A_HOST.search(name) else _OF_A_SERVICE
    if all(re.fullmatch(form, host) for host in hosts):
        found += map(Address, hosts)
    return [one for one in dict.fromkeys(found) if not _NOT_HOSTS.fullmatch(one.host)]


def service_named_by(host: str, namespace: str) -> tuple[str, str] | None:
    """The Service and the namespace that the cluster's DNS would try for it.

    Two words may as well be a public domain, and only the cluster can tell.
    """
    inner, is_qualified, _ = f"{host}.".partition(".svc.")
    words = inner.rstrip(".").split(".")
    if words[-1].isdecimal():
        return None
    if len(words) == 1:
        return words[0], namespace
    if is_qualified or len(words) == 2 or words[-1] == namespace:
        return words[-2], words[-1]
    return None
