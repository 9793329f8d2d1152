"""A file's text, a block at a time, whatever its encoding and whether or not it is gzipped."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from zlib import error as BadCompression

from . import checks

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "ascii"]
ENCODINGS += [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)] + ["gb18030"]  # Windows'
BLOCK = 2**23  # bytes
_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # without one, "utf-16" is Windows' order


def lines_of(path: Path, encoding: str | None) -> Iterator[str]:
    """Each with its own ending."""
    rest = ""
    for content in decoded(path, encoding):
        lines = io.StringIO(rest + content, newline="").readlines()
        rest = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        yield from lines
    if rest:
        yield rest


def decoded(path: Path, encoding: str | None) -> Iterator[str]:
    """An encoding is detected in the first block that can tell one from another."""
    name, decoder, mark = encoding, None, "\ufeff"
    try:
        for raw in _blocks(path):
            if decoder is not None:
                content = decoder.decode(raw)
            elif not encoding and raw.isascii() and b"\0" not in raw:
                content = raw.decode("ascii")
            else:
                name = encoding or _detected(raw)
                "".encode(name)  # refuses a codec that is not for text, such as "hex"
                decoder = codecs.getincrementaldecoder(name)()
                if codecs.lookup(name).name == "utf-16" and raw[:2] not in _MARKS:
                    decoder = codecs.getincrementaldecoder("utf-16-le")()
                content = decoder.decode(raw)
                if not encoding and not codecs.lookup(name).name.startswith("utf"):
                    _warn_of_guess(path, name, content)
            yield content.removeprefix(mark)
            mark = ""
        if decoder is not None:
            yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {name} text. Name its encoding: Excel on Windows saves "
            "encoding='cp1252' in Western Europe and the Americas (--encoding)."
        ) from None
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not an encoding that Python knows.") from None


def _blocks(path: Path) -> Iterator[bytes]:
    """Each runs on to the end of its line, so that detection sees whole characters."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while raw := file.read(BLOCK):
                yield raw + file.readline(BLOCK)
    except (EOFError, gzip.BadGzipFile, BadCompression) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def _detected(raw: bytes) -> str:
    import chardet

    seen = len(raw) - 1 if len(raw) > BLOCK else len(raw) + 1  # fewer tells it that more follows
    name = chardet.detect(raw, max_bytes=seen, include_encodings=ENCODINGS)["encoding"]
    return "utf-8" if name in (None, "ascii") else str(name)


def _warn_of_guess(path: Path, name: str, content: str) -> None:
    if odd := re.search(r"[^\x00-\x7f]", content):
        word = re.findall(
            r"\w{0,12}[^\x00-\x7f]\w{0,12}", content[max(0, odd.start() - 12) : odd.end() + 12]
        )
        checks.warn(
            f"{path} does not say its encoding, and is read as {name}, which gives {word[0]!r}. "
            "If that is wrong, pass encoding= (--encoding)."
        )
