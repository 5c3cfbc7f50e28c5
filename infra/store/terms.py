"""The terms under which an incident is indexed, and by which it is found."""

import re
from collections.abc import Mapping
from hashlib import blake2b

# Held by every incident that lists show by default.
LISTED = "listed"

_MOST_WORDS = 32
_MOST_LABELS = 24


def incident_terms(title: str, labels: Mapping[str, str]) -> list[str]:
    """Words of the title and the label values, and the labels whole."""
    named = [label_term(name, value) for name, value in labels.items()]
    text = " ".join([title, *labels.values()])
    split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)  # so that "crash" finds KubePodCrashLooping
    return [*word_terms(f"{text} {split}")[:_MOST_WORDS], *named[:_MOST_LABELS]]


def word_terms(text: str) -> list[str]:
    return list(dict.fromkeys(f"w={word[:24]}" for word in re.findall(r"[^\W_]+", text.casefold())))


def label_term(name: str, value: str) -> str:
    return "l=" + blake2b(f"{name}={value}".encode(), digest_size=8).hexdigest()
