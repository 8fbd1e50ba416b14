"""Starts Ontolore's modules as subprocesses, and frames the messages that they exchange.

A message is one line of JSON, the header, followed by as many raw bytes as the header's `size` field states.

Every subprocess imports this module. So `subprocess`, `tempfile` and `logging`, which only the parent needs, are
imported on first use.
"""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio
    import subprocess

type Header = dict[str, Any]

_MAX_LOGGED_BYTES = 1 << 16


def encode_header(header: Header, payload: bytes = b"") -> bytes:
    """Return the line that precedes `payload` in a message.

    >>> encode_header({"status": 200}, b"abc")
    b'{"status": 200, "size": 3}\\n'
    """
    return json.dumps({**header, "size": len(payload)}).encode() + b"\n"


def send_message(pipe: IO[bytes], header: Header, payload: bytes = b"") -> None:
    """Write one message and flush it.

    Args:
        pipe: The stream to the other process.
        header: JSON-serializable fields. The name `size` is reserved.
        payload: Raw bytes that follow the header.

    Raises:
        BrokenPipeError: If the other process has closed the pipe.
    """
    pipe.write(encode_header(header, payload))
    pipe.write(payload)
    pipe.flush()


def receive_message(pipe: IO[bytes]) -> tuple[Header, bytes]:
    """Read one message.

    Args:
        pipe: The stream from the other process.

    Returns:
        The header and the payload.

    Raises:
        EOFError: If the other process has closed the pipe.
    """
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    header = json.loads(line)
    payload = pipe.read(header.pop("size"))
    return header, payload


def send_message_async(writer: asyncio.StreamWriter, header: Header, payload: bytes = b"") -> None:
    """Queue one message on an asyncio stream. The arguments are those of `send_message`."""
    writer.writelines([encode_header(header, payload), payload])


async def receive_message_async(reader: asyncio.StreamReader) -> tuple[Header, bytes]:
    """Read one message from an asyncio stream. The result and the error are those of `receive_message`."""
    header = json.loads(await reader.readuntil())
    payload = await reader.readexactly(header.pop("size"))
    return header, payload


def build_command(module: str, *arguments: str) -> list[str]:
    """Return the command line that runs `module`, without adding the working directory to its import path."""
    return [sys.executable, "-P", "-m", module, *arguments]


def build_environment(*, include_working_directory: bool = False) -> dict[str, str]:
    """Return the environment in which a subprocess imports the same modules as this process.

    Args:
        include_working_directory: Whether to pass on an empty entry of `sys.path`, which stands for the working
            directory. Only a subprocess that runs users' own code needs it.
    """
    paths = [os.path.abspath(path) for path in sys.path if path or include_working_directory]  # noqa: PTH100
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def run_module(module: str, *arguments: str, input_chunks: Iterable[bytes]) -> subprocess.CompletedProcess[bytes]:
    """Run a module to completion in a subprocess, and log its stderr.

    Args:
        module: The module's import name. It must read all of its input before it writes much output.
        *arguments: Its command-line arguments.
        input_chunks: The bytes to stream to its stdin.

    Returns:
        The exit status, stdout and stderr. A nonzero status is not an error here.
    """
    import subprocess

    command = build_command(module, *arguments)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=build_environment()) as process:
        _log_start(module, process.pid)
        assert process.stdin
        try:
            with suppress(BrokenPipeError):  # the exit status reports the failure
                process.stdin.writelines(input_chunks)
            stdout, stderr = process.communicate()
        except BaseException:
            process.kill()
            with suppress(OSError):
                process.stdin.close()
            raise
    _log_exit(module, process, stderr)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


class ModuleProcess:
    """A long-lived subprocess that runs a module, with pipes to its stdin and stdout.

    Its stderr goes to an anonymous temporary file until `log_stderr`. A pipe would need a reader thread, and a process
    with threads cannot fork safely.

    Args:
        module: The module's import name.
        *arguments: Its command-line arguments.
        cwd: Its working directory. Default: that of this process.
        start_new_session: Whether to give it its own process group, which Ctrl-C does not reach.
        include_working_directory: As for `build_environment`.

    Attributes:
        process: The subprocess.
        stdin: The pipe to it.
        stdout: The pipe from it.
    """

    def __init__(
        self,
        module: str,
        *arguments: str,
        cwd: str | None = None,
        start_new_session: bool = False,
        include_working_directory: bool = False,
    ) -> None:
        import subprocess
        import tempfile

        self._module = module
        self._stderr_file: IO[bytes] | None = None
        with suppress(OSError):  # reading a knowledge base must work without a writable temporary directory
            self._stderr_file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.process = subprocess.Popen(
            build_command(module, *arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file or subprocess.DEVNULL,
            cwd=cwd,
            env=build_environment(include_working_directory=include_working_directory),
            start_new_session=start_new_session,
        )
        assert self.process.stdin and self.process.stdout
        self.stdin = self.process.stdin
        self.stdout = self.process.stdout
        _log_start(module, self.process.pid)

    def log_stderr(self) -> None:
        """Log the end of the subprocess's stderr, and release the file. Call it after the subprocess has exited."""
        if self._stderr_file is None or self._stderr_file.closed:
            return
        with self._stderr_file as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _MAX_LOGGED_BYTES, 0))
            stderr = file.read()
        _log_exit(self._module, self.process, stderr)

    def detach(self) -> None:
        """In a forked process, close the inherited files without flushing, and leave the subprocess to its parent."""
        self.process.returncode = 0
        for pipe in (self.stdin, self.stdout):
            pipe.raw.close()  # type: ignore[attr-defined]
        if self._stderr_file is not None:
            self._stderr_file.close()


def limit_memory(max_bytes: int) -> None:
    """Limit this process's data segment to `max_bytes`, and disable core dumps. This has an effect only on Linux."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))


def _log_start(module: str, process_id: int) -> None:
    import logging

    logging.getLogger(__name__).info("Started %s as process %d.", module, process_id)


def _log_exit(module: str, process: subprocess.Popen[bytes], stderr: bytes) -> None:
    import logging

    logger = logging.getLogger(__name__)
    logger.debug("Process %d (%s) exited with status %s.", process.pid, module, process.returncode)
    text = stderr[-_MAX_LOGGED_BYTES:].decode(errors="replace").strip()
    if text:
        logger.info("Process %d (%s) wrote to stderr:\n%s", process.pid, module, text)
