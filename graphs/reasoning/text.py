"""Makes outside text small and safe enough for a prompt or for the state."""

import re
from collections.abc import Sequence

from domain.masking import Masker

# For sizing prompts, not for money. No vocabulary is at hand, and it differs by model.
CHARS_PER_TOKEN = 4

# Text is masked before it is cut, since half of a secret may no longer look like one.
_MASKING_MARGIN = 4000


def storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no encoder accepts."""
    return text.encode(errors="replace").decode().replace("\0", "")


def clip(text: str, most: int) -> str:
    """At most about `most` bytes: scripts that take more bytes also take more tokens."""
    raw = text.encode(errors="replace")
    return raw.decode() if len(raw) <= most else raw[:most].decode(errors="ignore").rstrip() + "…"


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def line(text: str, most: int, mask: Masker) -> str:
    """On one line, so that it cannot pose as another part of the prompt."""
    return clip(" ".join(mask(storable(text[: most + _MASKING_MARGIN])).split()), most)


def excerpt(text: str, most: int, mask: Masker, about: Sequence[str] = ()) -> str:
    """The first line and those that name what it is `about`, the most telling name first.

    If none does: the start and the end, where a table has its header and a log its last words.
    """
    if size(text) > most and (lines := _lines_about(text, about, most, mask)):
        return lines
    if len(text) <= most + 2 * _MASKING_MARGIN:
        head = tail = mask(storable(text)).strip()
        if size(head) <= most:
            return head
    else:
        reach = most + _MASKING_MARGIN
        head, tail = mask(storable(text[:reach])), mask(storable(text[-reach:]))
    ending = tail.encode()[-(most // 4) :].decode(errors="ignore")
    gap = f"(cut from {len(text):,} characters; ask for less)"
    return f"{clip(head, most * 3 // 4)}\n{gap}\n…{ending}"


def _lines_about(text: str, names: Sequence[str], most: int, mask: Masker) -> str:
    # A list in JSON often comes on one line.
    lines = re.split(r"\n|(?<=\},)\s*(?=\{)", mask(storable(text)) if names else "")
    folded = [line.casefold() for line in lines]
    naming = [[at for at, line in enumerate(folded) if name.casefold() in line] for name in names]
    # A name that most lines have, such as their namespace, singles none out.
    wanted = [at for found in naming if len(found) <= len(lines) / 2 for at in reversed(found)]
    if not wanted:
        return ""

    kept: dict[int, str] = {}
    room = most - 80
    for at in dict.fromkeys([wanted[0], 0, *wanted, *range(len(lines) - 1, 0, -1)]):
        if (room := room - size(shown := clip(lines[at], most // 3)) - 1) < 0:
            break
        kept[at] = shown
    note = f"({len(kept)} of {len(lines):,} lines, those about the subject first; ask for less)"
    return "\n".join([*(kept[at] for at in sorted(kept)), note])
