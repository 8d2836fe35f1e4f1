"""A file's bytes and numbered lines, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import logging
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import chardet

from askwise.service.errors import InputError
from askwise.service.files.options import ReadOptions
from askwise.service.files.table import NamedRows, OnProgress, Original, fault

logger = logging.getLogger(__name__)

Lines: TypeAlias = Iterator[tuple[int, str]]

MAX_LINE_LENGTH = 64_000_000
_BOM = "\ufeff"
_READ = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# These are too easily taken for each other to be read by a guess.
_REFUSED: tuple[str, ...] = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256")
_REFUSED += ("cp1257", "cp874", "gb18030", "big5hkscs", "cp932", "cp949", "mac-roman")
_TELLING = re.compile(rb"(?:[ -~]{0,16}+[\x80-\xff]++)++[ -~]{0,16}")
_SAMPLE_BYTES = 2**16
_UNDECODED = re.compile("[\udc80-\udcff]")
_KEEP = "surrogateescape"  # a bad byte is kept, so that the error can name its line
_READ_ERRORS = (OSError, EOFError, zlib.error, UnicodeError)


class _Piped(io.RawIOBase):
    """Standard input, which stays open when the reading ends."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return cast(io.BufferedReader, sys.stdin.buffer).readinto1(buffer)


class InputFile:
    """Reads forward only, so a pipe serves as well as a file. `files` closes what it opens."""

    def __init__(
        self, path: Path, options: ReadOptions, progress: OnProgress | None, files: ExitStack
    ) -> None:
        piped = str(path) == "-"
        self.path = path = Path("standard input") if piped else path
        self._files = files
        self.options = options
        self.original = Original()
        self._progress = progress
        if path.is_dir() and not piped:
            self.head = b""
            return
        try:
            raw = _Piped() if piped else io.FileIO(path)
            self._file: io.BufferedReader[Any] = files.enter_context(io.BufferedReader(raw))
            self._size = path.stat().st_size if self._file.seekable() else None
            zipped = self._file.peek(2).startswith(b"\x1f\x8b")
            stream = files.enter_context(gzip.open(self._file)) if zipped else self._file  # noqa: SIM115
            self.head = stream.peek(4096)[:4096]
            sample = self.head if self._size is None else _first_beyond_ascii(stream) or self.head
        except _READ_ERRORS as error:
            raise InputError(f"{path}: {_cause(error)}") from None
        self._bytes = cast(IO[bytes], stream)
        self._encoding = options.encoding or _encoding_of(sample)
        try:
            self._text = io.TextIOWrapper(self._bytes, self._encoding, _KEEP, newline="")
        except LookupError:
            raise InputError(f"--encoding: there is no encoding {self._encoding!r}") from None
        self._found_windows = self._encoding == "cp1252" and not options.encoding

    def opening(self) -> str:
        """The first characters that are not blank, to tell the format by."""
        text = codecs.getincrementaldecoder(self._text.encoding)("replace").decode(self.head)
        return text.lstrip(_BOM).lstrip()

    def seekable(self) -> IO[bytes]:
        """The bytes, for formats with an index at their end. A pipe is copied to a file first."""
        if self._size is not None and self._bytes is self._file:
            return self._bytes
        copy = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            shutil.copyfileobj(self._bytes, copy)
        except _READ_ERRORS as error:
            raise InputError(f"{self.path}: {_cause(error)}") from None
        return copy

    def lines(self) -> Lines:
        return self.pieces(MAX_LINE_LENGTH, whole=True)

    def pieces(self, longest: int, whole: bool = False) -> Lines:
        """Lines with their ends as written. A longer one comes in pieces, or is a fault."""
        number, unreported, readline = 1, 0, self._text.readline
        if self._encoding == "utf-8" and b"\0" in self.head[:4]:
            raise fault(self.path, number, "its encoding is not recognised; set --encoding")
        if self._found_windows:
            logger.warning("%s is read as Windows-1252; --encoding names another", self.path)
        try:
            while line := readline(longest):
                text = line if line.isascii() else self._checked(line, number)
                if (length := len(line)) == longest and whole:
                    raise fault(self.path, number, f"longer than {longest:,} characters")
                yield number, text
                if (unreported := unreported + length) > io.DEFAULT_BUFFER_SIZE:
                    self.report()
                    unreported = 0
                number += line[-1] in "\r\n"
        except _READ_ERRORS as error:
            raise fault(self.path, number, _cause(error)) from None
        self.report()

    def shown(self, records: NamedRows) -> NamedRows:
        """The same records, of which `on_record` is told on the way."""
        on_record, give_back = self.options.on_record, self.options.give_back
        kept, names = self.original.records, self.original.names
        for numbered in records:
            record = numbered[1]
            if on_record:
                on_record(record)
            if give_back:
                kept.append(record)
                names.update(record)
            yield numbered

    def report(self) -> None:
        if self._progress and self._size:
            self._progress(self._file.tell(), self._size)

    def _checked(self, line: str, number: int) -> str:
        """A line that is in another encoding than the rest would be garbled in silence."""
        if self._encoding in _REFUSED and not self.options.encoding:
            cause = f"this is not UTF-8, and may be {self._encoding}; --encoding says what it is"
            raise fault(self.path, number, cause)
        as_utf8 = self._found_windows and line.encode("cp1252", _KEEP).decode("utf-8", _KEEP)
        if _UNDECODED.search(line) or (as_utf8 and not _UNDECODED.search(as_utf8)):
            cause = f"this is not {self._encoding} text; mend the line, or set --encoding"
            raise fault(self.path, number, cause)
        return line.lstrip(_BOM)  # files joined with `cat` have one at each seam


def _encoding_of(sample: bytes) -> str:
    """Plain English would outweigh the few words that tell, so only those are shown."""
    telling = sample if b"\0" in sample else b"\n".join(_TELLING.findall(sample))
    is_enough = sum(byte > 127 for byte in set(telling)) > 1  # one letter could be of any script
    names = _READ + _REFUSED * is_enough
    found = chardet.detect_all(
        telling, ignore_threshold=True, include_encodings=names, compat_names=False
    )
    close = [each["encoding"] for each in found if 2 * each["confidence"] >= found[0]["confidence"]]
    name = "cp1252" if "cp1252" in close and close[0] in _REFUSED else close[0]
    return name if name and name != "ascii" else "utf-8"


def _first_beyond_ascii(stream: io.BufferedIOBase) -> bytes:
    """The part of a file that tells encodings apart, however late it comes."""
    sample, blocks = b"", iter(partial(stream.read, _SAMPLE_BYTES), b"")
    with suppress(*_READ_ERRORS):  # the rows before the damage can still be read
        sample = next((block for block in blocks if not block.isascii()), b"") + stream.read(4)
    stream.seek(0)
    return sample


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "the text cannot be decoded from here on; check --encoding"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"the gzip data is damaged or cut short ({error})"
