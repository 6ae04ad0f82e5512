"""Calling functions in a child process, so that a crash or a hang costs only that call."""

import contextlib
import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import IO, Any, NoReturn, TypeVar

import cloudpickle

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .threads import OwnThread

_Result = TypeVar("_Result")
_OUTPUT_BYTES = 20_000
_POLL_SECONDS = 0.25
_to_parent: list[IO[bytes]] = []  # in a child, its one stream of replies
# Backends print and may read, so the child keeps its real streams for itself before it imports anything.
_STARTUP_CODE = """
import os, pickle, sys
requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:], parent, niceness, idle_seconds = pickle.load(requests)
if hasattr(os, "nice"):
    os.setpgid(0, 0)
    os.nice(niceness)
from compilehub._util.child import serve
serve(requests, replies, parent, idle_seconds)
"""


class ChildFailure(CompilehubError):
    """The call raised, hung or took the child down."""


class ChildCrash(ChildFailure):
    """The child ended before it answered."""


class ChildTimeout(ChildCrash):
    """The call gave no answer in time."""


class Child:
    """A child process that answers calls until it dies, or this process does. Functions and results travel by pickle.

    Args:
        niceness: How much lower its priority is than this process's.
        idle_seconds: It ends by itself when it has had no call for so long.
    """

    def __init__(self, niceness: int = 0, idle_seconds: float | None = None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._log_offset = 0
        self._unread_output = ""
        self._process = subprocess.Popen(
            [sys.executable, "-c", _STARTUP_CODE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
        )
        self._replies: queue.SimpleQueue[tuple[str, Any] | None] = queue.SimpleQueue()
        OwnThread(self._listen).start()
        self._send((sys.path, os.getpid(), niceness, idle_seconds))

    def _listen(self) -> None:
        assert self._process.stdout
        _queue_messages(self._process.stdout, self._replies)
        self._process.wait()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: Callable[..., _Result], *args: Any, seconds: float, on_news: Callable[..., None] | None = None
    ) -> _Result:
        """Compute `function(*args)` in the child. If that fails in any way, `ChildFailure` says how.

        Args:
            seconds: How long the child may be silent.
            on_news: It is given what the function passes to `tell`.
        """
        self._send(cloudpickle.dumps((function, args)))
        while True:
            try:
                reply = self._replies.get(timeout=min(seconds, threading.TIMEOUT_MAX))
            except queue.Empty:
                self.close()
                raise ChildTimeout(f"it timed out: no answer within {seconds:g} s") from None
            if reply is None:
                raise ChildCrash(self._cause_of_death())
            kind, value = reply
            if kind == "error":
                raise ChildFailure(value)
            if kind == "result":
                return value  # type: ignore[no-any-return]
            if on_news:
                on_news(*value)

    def output(self) -> str:
        """The end of what the child has printed since this was last asked."""
        if not self._log.closed:
            end = self._log.seek(0, os.SEEK_END)
            self._log.seek(max(self._log_offset, end - _OUTPUT_BYTES))
            self._unread_output += self._log.read().decode(errors="replace")
            self._log_offset = end
        text = self._unread_output
        self._unread_output = ""
        return text

    def close(self) -> None:
        """Kill the child."""
        if self._log.closed:
            return
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):  # its compilers and their helpers go with it
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        for file in (self._process.stdin, self._log):
            with contextlib.suppress(OSError):
                file.close()  # type: ignore[union-attr]

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # a dead child shows in the reply
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def _cause_of_death(self) -> str:
        """Say how the child ended, with the last lines that it printed before faulthandler's dump."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._unread_output = self.output()  # the caller may still ask for it
        self.close()

        status = self._process.returncode
        if status < 0:
            cause = f"it crashed: the process was killed by {signal.Signals(-status).name}"
        else:
            cause = f"it crashed: the process exited with status {status}"
        before_dump = self._unread_output.split("Fatal Python error")[0]
        last_lines = before_dump.strip().splitlines()[-2:]
        last_output = " ".join(line.strip() for line in last_lines)[-300:]
        return f"{cause} ({last_output})" if last_output else cause


def _queue_messages(stream: IO[bytes], messages: queue.SimpleQueue[Any]) -> None:
    """Put each pickle from `stream` on the queue, and then None when the stream ends."""
    with stream, contextlib.suppress(Exception):
        while True:
            messages.put(pickle.load(stream))
    messages.put(None)


def tell(*news: Any) -> None:
    """In a child: pass something to the `on_news` of the call under way. Anywhere else it does nothing."""
    _reply(pickle.dumps(("news", news)))


def _reply(message: bytes) -> None:
    for stream in _to_parent:
        stream.write(message)
        stream.flush()


def serve(requests: IO[bytes], replies: IO[bytes], parent: int, idle_seconds: float | None) -> None:
    """The child's side: answer calls until the parent is gone."""
    faulthandler.enable()
    _to_parent.append(replies)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    listener = OwnThread(_queue_messages, requests, calls)
    listener.start()
    OwnThread(_end_with_parent, parent, listener).start()
    with contextlib.suppress(queue.Empty):
        for message in iter(lambda: calls.get(timeout=idle_seconds), None):
            try:
                function, args = pickle.loads(message)
                reply = pickle.dumps(("result", function(*args)))
            except PLUGIN_FAULTS as error:
                reply = pickle.dumps(("error", summarize(error, limit=4000)))
            sys.stdout.flush()
            _reply(reply)
    _end()


def _end_with_parent(parent: int, listener: threading.Thread) -> None:
    """End even a hung call. The pipe alone would not tell, since the parent's forked children keep it open."""
    while listener.is_alive() and (sys.platform == "win32" or os.getppid() == parent):
        listener.join(_POLL_SECONDS)
    _end()


def _end() -> NoReturn:
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)
