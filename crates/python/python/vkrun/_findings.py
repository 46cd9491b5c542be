"""Turns what the checks have found into exceptions and warnings that name the user's line."""

import dataclasses
import inspect
import json
import re
import warnings

from ._errors import Message, ValidationError, ValidationWarning


def caller() -> str:
    """The innermost running line that is outside this package, as `file:line`."""
    frame = inspect.currentframe()
    while frame:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("vkrun", "contextlib"):
            return f"{frame.f_code.co_filename}:{frame.f_lineno or 0}"
        frame = frame.f_back
    return "<unknown>:0"


def warn(text: str, place: str | None = None) -> None:
    file, _, line = (place or caller()).rpartition(":")
    warnings.warn_explicit(
        text, ValidationWarning, file, int(line), registry=_shown.setdefault(file, {})
    )


# For each file, what the `warnings` module has shown already.
_shown: dict[str, dict[str | tuple[str, type[Warning], int], int]] = {}


def _shown_with_caller(message: dict[str, str]) -> str:
    margin = re.findall(r"(?m)^( *)= ", message["shown"]) or [" "]
    return f"{message['shown']}\n{margin[-1]}= called at {message['caller']}"


def report(messages: str, notes: list[str]) -> None:
    """The native module calls this at the end of a call in which something was found."""
    errors = []
    for message in json.loads(messages):
        message["caller"] = message["caller"] or caller()
        if message["kind"] == "printf":
            print(message["shown"])
        elif message["severity"] == "error":
            errors.append(message)
        else:
            warn(message["shown"].removeprefix("warning: "), message["caller"])
    for note in notes:
        warn(note)
    if errors:
        names = [field.name for field in dataclasses.fields(Message)]
        raise ValidationError(
            "\n\n".join(map(_shown_with_caller, errors)),
            [Message(**{name: it[name] for name in names}) for it in errors],
        )
