"""Reads the kubectl commands in a report's step, as the person on call would."""

import re
import shlex

from testsupport.lab.guest import NODE

_BLANK = re.compile(r"<[\w -]+>|(?<![\w$])[A-Z][A-Z_]*(?!\w)")
_NAMESPACE = re.compile(r"(?:^| )(?:-n |--namespace[= ])(\S+)")
_USUAL = {"replicas": "1", "(node|cordon) $": NODE}
_NO_BLANKS = {"TCP", "UDP", "HTTP", "HTTPS", "A", "L", "R"}
_LOOKING = {"get", "describe", "logs", "top", "events", "explain", "auth", "history", "status"}
# They wait for a person at a terminal.
_INTERACTIVE = {"edit", "debug", "attach", "port-forward", "-it", "-ti"}


class NeedsPerson(Exception):
    """The step is advice, or a command that cannot be run as it stands."""


def commands_in(step, fill, names):
    """Each command's arguments. `names` is text whose words in capitals are no blanks."""
    quoted = [part for span in re.findall(r"`([^`]+)`", step) for part in span.split(" && ")]
    commands = [one for one in quoted if one.startswith("kubectl ")]
    if not commands:
        raise NeedsPerson("advice")
    split = [shlex.split(_filled(command, fill, names))[1:] for command in commands]
    if any(_INTERACTIVE.intersection(words) for words in split):
        raise NeedsPerson("advice")
    # What follows a pipe only filters the output, and no shell runs here.
    return [words[: words.index("|")] if "|" in words else words for words in split]


def _filled(command, fill, names):
    def value(blank):
        if blank[0] in _NO_BLANKS or f'"{blank[0]}"' in names:
            return blank[0]
        before = command[: blank.start()]
        if command[blank.end() :].startswith("="):
            raise NeedsPerson("blank")
        for pattern, given in [*fill.items(), *_USUAL.items()]:
            if re.search(pattern, before):
                return given
        raise NeedsPerson("blank")

    return _BLANK.sub(value, command)


def only_looks(words):
    plain = [word for word in _NAMESPACE.sub("", " ".join(words)).split() if word[0] != "-"]
    return bool(_LOOKING.intersection(plain[: 2 if "rollout" in plain else 1]))


def stays_in(words, namespace):
    return _NAMESPACE.findall(" ".join(words))[:1] == [namespace]
