"""The program's end of the channel to the service. The format is in exec/channel.h."""

import os
import sys

from . import MAIN_FILE, native

# A session's interpreter has a stream during a call. With -1, each message connects anew.
stream: int | None = -1

MAX_TRACEBACK_CHARACTERS = 2 << 20  # so that the message fits, however they are encoded
MESSAGE_CHARACTERS = 8192
MAX_WHOLE_MESSAGE_BYTES = 15 << 20
MAX_RESULTS = 101  # one more than the server keeps, so that it can warn
_results_sent = 0


def mute() -> None:
    global stream, _results_sent
    stream = None
    _results_sent = 0


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:  # noqa: SIM105 (a context manager takes longer than the flush)
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            pass


def send(kind: str, *fields: str | bytes, waits: bool = False) -> None:
    """Sends a message that asks for no answer. With `waits`, it returns once that is read."""
    encoded = [
        field if isinstance(field, bytes) else field.encode(errors="backslashreplace")
        for field in (kind, "0", *fields)
    ]
    if stream is not None:
        native.send(stream, encoded, waits)


def send_result(forms: dict[str, str | bytes]) -> None:
    global _results_sent
    _results_sent += 1
    if _results_sent <= MAX_RESULTS:
        flush_output()  # This and the wait give the result its place in the output.
        send("result", *(part for form in forms.items() for part in form), waits=True)


def clear_results() -> None:
    global _results_sent
    _results_sent = 0
    send("clear")


def send_error(error: BaseException, line: int, traceback: str = "") -> None:
    """`traceback` is text that has not been printed. The service puts it at the end of stderr."""
    if traceback and (stream is None or len(traceback) > MAX_TRACEBACK_CHARACTERS):
        # A forked child has no channel, and stderr has a limit of its own for a long text.
        _print_to_stderr(traceback[: None if stream is None else -MAX_TRACEBACK_CHARACTERS])
        traceback = traceback[-MAX_TRACEBACK_CHARACTERS:]
    send(
        "error", type(error).__name__, _message_of(error)[:MESSAGE_CHARACTERS], str(line), traceback
    )


def send_whole_error(error: BaseException, line: int, traceback: str) -> None:
    """Is for callers that parse the message, as smolagents does to get a final answer."""
    name, message = type(error).__name__, _message_of(error)
    if len(message) <= MESSAGE_CHARACTERS or stream is None:
        send_error(error, line, traceback)
        return
    traceback = traceback.replace(message, f"{message[:MESSAGE_CHARACTERS]}...")[-(128 << 10) :]
    if (size := len(message.encode(errors="backslashreplace"))) > MAX_WHOLE_MESSAGE_BYTES:
        name, message = (
            "OverflowError",
            (
                f"The message of this {name} is {size} bytes, and at most "
                f"{MAX_WHOLE_MESSAGE_BYTES >> 20} MiB can be returned. Write the data to a file."
            ),
        )
    send("error", name, message, str(line), traceback)


def send_if_uncaught(error: BaseException) -> None:
    """Test runners and consoles set sys.last_value too, for exceptions that they have caught."""
    outermost = error.__traceback__
    if outermost is None or outermost.tb_frame.f_code.co_name == "<module>":
        send_error(error, line_of(error, MAIN_FILE))


def _print_to_stderr(text: str) -> None:
    try:  # noqa: SIM105 (contextlib would be one more import)
        os.write(2, text.encode(errors="backslashreplace"))
    except OSError:
        pass


def _message_of(error: BaseException) -> str:
    try:
        return str(error.msg) if isinstance(error, SyntaxError) and error.msg else str(error)
    except Exception:
        return "<exception str() failed>"


def line_of(error: BaseException, source: str) -> int:
    """Returns the innermost line of that file, or 0."""
    if isinstance(error, SyntaxError) and error.filename == source:
        return error.lineno or 0
    line = 0
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_code.co_filename == source:
            line = entry.tb_lineno or 0
        entry = entry.tb_next
    return line
