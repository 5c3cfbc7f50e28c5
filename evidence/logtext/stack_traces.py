"""The stack traces of Python, Java, Go, Node, .NET and Rails: their ends and their gist."""

import re
from collections.abc import Sequence
from itertools import takewhile

TRACEBACK = "Traceback (most recent call last):"
_TYPE = r"(?:[\w$]{1,80}\.){0,20}[\w$]{0,80}(?:Error|Exception|Throwable|Fault)\b"
# The line that names an exception, as a runtime prints it.
_THROWN = re.compile(
    rf"""(?:Unhandled [Ee]xception[.:] |Exception in thread ".{{0,200}}?" |Uncaught )?"""
    rf"(?P<thrown>{_TYPE}(?: \[\w+\]| \(\w+\))?(?::.*)?)$"
)
_RAISED_IN_RAILS = re.compile(r"(?:\[[\w-]{1,60}\] ){0,5}(?P<thrown>[A-Z][\w:]{1,120} \(.+\)):$")
_PANIC = re.compile(r"panic: |fatal error: ")
_CAUSE = re.compile(r"(?:Caused by:|\s*--->|\s*\[cause\]:) (.+?)(?: \{)?$")
_WITHIN = re.compile(
    r"Caused by:(?: |$)|(?:Cause|Reason|Details?): "
    r"|goroutine \d+ \[|\[signal |created by |exit status \d|Node\.js v\d|\}$"
    r"|--- End of |During handling of the above |The above exception was "
    r"|[\w./*()-]{1,300}\.[\w.*()\[\]-]{1,200}\((?:0x|\{|\.\.\.|\)$)|panic\(\{"
    r"|(?:\[[\w-]{1,60}\] ){0,5}\S{1,300}\.rb:\d+:in |(?:\[[\w-]{1,60}\] ?){1,5}$"
    # Go's zap names a function with no brackets, and its file on the next line.
    r"|(?:(?:[\w.-]{1,80}/){1,12}[\w-]{1,80}|main|runtime)\.[\w.*()\[\]-]{1,200}$"
    # What database drivers add below their message.
    r"|### |(?:LINE \d+|DETAIL|HINT|CONTEXT): |\[SQL: |\(Background on |The last packet "
)
# Spring Boot and Rust right-align the level, which is no indentation.
_INDENTED = re.compile(r"\s(?!(?:INFO|WARN)\b)|$")
_FRAME = re.compile(r'\s*(?:at |File "|\.\.\. |[\w./*()-]+(?::\d+.*)?$|STATEMENT: |[^\w\s]+$)')
_UNCAUGHT = re.compile(
    r'Unhandled [Ee]xception[.:] |Exception in thread "main"|Node\.js v\d'
    r"|(?:Terminating|Aborting) due to java\.lang\.|Segmentation fault|Aborted \(core dumped"
)


def continues(line: str) -> bool:
    """Whether the line can only be a further line of the record before it."""
    return bool(_INDENTED.match(line) or _WITHIN.match(line))


def opens(line: str) -> bool:
    """Whether a stack trace begins here, which may belong to the record before it."""
    return line == TRACEBACK or bool(_thrown(line))


def _thrown(line: str) -> str | None:
    match = _THROWN.match(line) or _RAISED_IN_RAILS.match(line)
    return match["thrown"] if match else None


def awaits_exception(lines: Sequence[str]) -> bool:
    """Python names the exception after the frames, and its name may be anything."""
    if not lines[-1].startswith("  "):
        return False
    return next((one for one in lines[::-1] if one[:1] != " "), "").endswith(TRACEBACK)


def exception_of(lines: Sequence[str]) -> str | None:
    """The exception, and its root cause if it has one."""
    if any(line.endswith(TRACEBACK) for line in lines):
        after_frames = (n for n in range(1, len(lines)) if lines[n][:1].strip())
        chain = [lines[n] for n in after_frames if awaits_exception(lines[:n])][::-1]
    else:
        thrown = filter(None, (_thrown(line.strip()) for line in lines))
        panics = (line for line in lines if _PANIC.match(line))
        causes = [match[1] for line in lines if (match := _CAUSE.match(line))]
        if "Caused by:" in lines[:-1]:  # Rust lists them below, the root last.
            listed = takewhile(str.strip, lines[lines.index("Caused by:") + 1 :])
            causes += (re.sub(r"^\s*(?:\d+: )?", "", line) for line in listed)
        first = next(panics, None) or next(thrown, None)
        chain = [first or lines[0], *causes] if first or causes else []
    if not chain:
        return None
    return chain[0] if chain[-1] in chain[0] else f"{chain[0]}; caused by {chain[-1]}"


def reason_below(lines: Sequence[str]) -> str | None:
    """Of a record with no exception: the first further line that is neither frame nor heading."""
    further = (line.strip() for line in lines[1:4] if not _FRAME.match(line))
    return next((line for line in further if line and not line.endswith(":")), None)


def ends_process(lines: Sequence[str]) -> bool:
    """Whether nothing caught it."""
    if any(_PANIC.match(line) or _UNCAUGHT.match(line) for line in lines):
        return True
    # A handler's traceback begins at its own frame, and is printed below a record.
    outermost = [lines[n + 1] for n, line in enumerate(lines[:-1]) if line.endswith(TRACEBACK)]
    return bool(outermost) and outermost[-1].endswith(("in <module>", "in _run_module_as_main"))
