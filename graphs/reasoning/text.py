"""Makes outside text small and safe enough for a prompt or for the state."""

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


def excerpt(text: str, most: int, mask: Masker) -> str:
    """The start and the end, where a table has its header and a log its last words."""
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
