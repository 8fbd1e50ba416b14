"""Makes a pipe seekable."""

import io
from typing import IO, Any

_BLOCK_BYTES = 1 << 20


class Spool(io.RawIOBase):
    """A seekable stream over a pipe. The pipe is copied lazily, so invalid input is rejected before its end is read.

    Args:
        pipe: The stream to read.
        backing_file: An empty, seekable file that receives the copy.
    """

    def __init__(self, pipe: IO[bytes], backing_file: IO[bytes]) -> None:
        self._pipe = pipe
        self._backing_file = backing_file
        self._position = 0
        self._copied_size = 0
        self._is_exhausted = False

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Set and return the position. Only a seek relative to the end reads the pipe."""
        while whence == io.SEEK_END and not self._is_exhausted:
            self._copy_block()
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._copied_size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Read from the current position into `buffer`, and return the number of bytes read."""
        while self._copied_size <= self._position and not self._is_exhausted:
            self._copy_block()
        self._backing_file.seek(self._position)
        data = self._backing_file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _copy_block(self) -> None:
        block = self._pipe.read(_BLOCK_BYTES)
        self._backing_file.seek(self._copied_size)
        self._copied_size += self._backing_file.write(block)
        self._is_exhausted = len(block) < _BLOCK_BYTES
