"""What one run of a step on stand-ins has found so far, and how it stops."""

import dis
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from monocf.model.graph import Node, Op, apply

ROWS = 257  # of every sample. Few tables have so many columns, so an array's shape shows which way its rows run
INDEX = pd.RangeIndex(ROWS)[::-1]  # of the first sample. Code that counts on rows being numbered from 0 then shows it
COPY_MARK = "__traced__"  # among the globals of each function that runs as a copy
_MOST_PATHS = 200


class Unfollowed(BaseException):
    """The code did something that cannot be followed. `except Exception` in that code does not catch this."""


class RowError(pd.errors.IntCastingNaNError, TypeError, KeyError, ZeroDivisionError, OverflowError):  # type: ignore[misc]
    """Stands for whichever error an operation raises on some rows, to see whether the code catches it."""


class Way(NamedTuple):
    """One way through some code: each test with the answer that it was given, and what came of them."""

    answers: list[tuple[Node, bool]]
    result: Any
    error: Exception | None
    failures: list[Node]


class Curve(NamedTuple):
    """A rising function whose node is known only to within a tolerance, with the very function that the code calls."""

    operand: Node
    result: Node
    exact: Callable[[Any], Any]


@dataclass
class Watch:
    """What is kept while one step's own code runs."""

    caller: FrameType  # the code's frames lie above this one
    shared: Any = None  # the stand-in for its input, if something else reads that afterwards
    values: tuple[Any, ...] = ()  # that it came with
    batch_test: str = ""  # the place of the first test of all rows at once
    handled: dict[Any, str] = field(default_factory=dict)  # for each set of open `try` blocks, a place that may fail
    raising: Any = None  # the set within which this run raises a `RowError`


@dataclass
class Trace:
    follow: Callable[[Any], Any]  # `code.followed`
    transform: Callable[[Any, Any], Any]  # from a fitted step and a stand-in, the step's result
    builtins: dict[str, Any]  # of the functions that run as copies
    failures: list[Node] = field(default_factory=list)  # each is 1 for the rows on which the code raises an error
    curves: dict[Node, Curve] = field(default_factory=dict)  # by their results, and by those without infinities
    stand_ins: WeakValueDictionary[int, Any] = field(default_factory=WeakValueDictionary)
    copies: dict[Any, tuple[Any, Any]] = field(default_factory=dict)  # by the id of the original, which is kept alive
    library: str | None = None  # of the frames that the pipeline is really given, where it is not pandas
    by_row: bool = False  # a function of one row or cell is running
    stopped: str | None = None
    is_named: bool = False  # `stopped` says by now which step it is about
    watch: Watch | None = None
    asks_dtypes: bool = False  # the code may treat a column of integers in a way of its own
    log: list[tuple[str, list[Any], str]] = field(default_factory=list)  # each operation, its columns and its place
    answer: Callable[[Node], bool] | None = None
    _known: dict[Any, Node] = field(default_factory=dict)
    _shared: dict[Node, Node] = field(default_factory=dict)
    _seen: set[Node] = field(default_factory=set)

    def shared(self, root: Node) -> Node:
        """One object for all the nodes that do the same to the same operands."""
        for part in root.parts(self._seen):
            operands = tuple(self._shared[operand] for operand in part.operands)
            data = tuple(np.asarray(x).tobytes() for x in part.data) if isinstance(part.data, tuple) else part.data
            key = part.op, operands, data.tobytes() if isinstance(data, np.ndarray) else data
            self._shared[part] = self._known.setdefault(key, Node(part.op, operands, part.data))
        return self._shared[root]


_current: ContextVar[Trace] = ContextVar("trace")


def current() -> Trace:
    return _current.get()


@contextmanager
def tracing(trace: Trace) -> Iterator[Trace]:
    token = _current.set(trace)
    try:
        with np.errstate(all="ignore"):
            yield trace
    finally:
        _current.reset(token)


def stop(what: str, placed: bool = False) -> NoReturn:
    """End the reading. `what` completes "the step ...". It is recorded too, since a bare `except` catches anything."""
    trace = current()
    trace.stopped = trace.stopped or what + ("" if placed else here())
    raise Unfollowed(trace.stopped)


def here() -> str:
    """The line that the step's own code has reached."""
    frame: FrameType | None = sys._getframe()
    while frame and COPY_MARK not in frame.f_globals:
        frame = frame.f_back
    return place(frame, frame.f_lineno) if frame else ""


def place(frame: FrameType, line: int) -> str:
    file = frame.f_code.co_filename
    text = linecache.getline(file, line).strip()
    return f", at line {line} of {Path(file).name}" + (f": `{text}`" if text else "")


def note_handlers() -> None:
    """The running operation fails on some rows. Keep track of the `try` and `with` blocks that could catch that."""
    if (watch := current().watch) is None:
        return
    frame: FrameType | None = sys._getframe()
    blocks = []
    while frame and frame is not watch.caller:
        if not str(frame.f_globals.get("__name__")).startswith("monocf."):
            entries = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
            blocks += [(frame.f_code, x.target) for x in entries if x.start <= frame.f_lasti < x.end]
        frame = frame.f_back
    if tuple(blocks) == watch.raising:
        raise RowError
    if blocks:
        watch.handled.setdefault(tuple(blocks), here())


def explore(run: Callable[[], Any]) -> list[Way]:
    """Run some code once for each way in which its tests of stand-ins can come out."""
    trace = current()
    outer = trace.answer, trace.failures
    paths: list[Way] = []
    waiting: list[list[bool]] = [[]]
    try:
        while waiting:
            if len(paths) == _MOST_PATHS:
                stop(f"has more than {_MOST_PATHS} ways through its tests of values")
            answers: dict[Node, bool] = {}
            trace.answer, trace.failures = _answering(answers, waiting.pop(), waiting), []
            result, error = None, None
            try:
                result = run()
            except Exception as raised:  # the code's own way to refuse a row
                error = raised
            if trace.stopped:
                raise Unfollowed(trace.stopped)
            paths.append(Way(list(answers.items()), result, error, trace.failures))
    finally:
        trace.answer, trace.failures = outer
    return paths


def _answering(answers: dict[Node, bool], script: list[bool], waiting: list[list[bool]]) -> Callable[[Node], bool]:
    """Follow the script. Past its end say no, and leave a script that says yes for a later run."""

    def answer(test: Node) -> bool:
        if (test := current().shared(test)) not in answers:
            if len(answers) >= _MOST_PATHS:
                stop("loops for as long as a value says")
            if len(answers) >= len(script):
                waiting.append([*answers.values(), True])
            answers[test] = len(answers) < len(script) and script[len(answers)]
        return answers[test]

    return answer


def taken(path: Way, then: Node) -> Node:
    """`then` for the rows that go this way, and 0 for the others."""
    for test, answer in path.answers:
        then = apply(Op.MIN, then, test if answer else 1 - test)
    return then
