"""Pure functions of the standard library that are safe to apply to constants."""

import base64
import binascii
import codecs
import shlex
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

MAX_SIZE = 1 << 20
MAX_ITEMS = 4096

# Other codecs can take far more time or memory than their input suggests.
SAFE_CODECS = {
    *("utf-8", "utf-7", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "ascii", "iso8859-1"),
    *("cp037", "cp500", "cp1252", "unicode-escape", "rot-13", "hex", "base64"),
}


def inflate(data: bytes, wbits: int = zlib.MAX_WBITS | 32) -> bytes:
    return zlib.decompressobj(wbits).decompress(data, MAX_SIZE + 1)


def bunzip(data: bytes) -> bytes:
    import bz2  # not every interpreter has it

    return bz2.BZ2Decompressor().decompress(data, MAX_SIZE + 1)


def unxz(data: bytes) -> bytes:
    import lzma  # not every interpreter has it

    return lzma.LZMADecompressor(memlimit=80 << 20).decompress(data, MAX_SIZE + 1)


def safe_codec(encoding: str) -> codecs.CodecInfo:
    codec = codecs.lookup(encoding[:32])
    if codec.name not in SAFE_CODECS:
        raise ValueError(encoding)
    return codec


def decode(data: Any, encoding: str = "utf-8", errors: str = "strict") -> object:
    if encoding in ("zlib", "zip", "zlib_codec"):
        return inflate(data)
    return safe_codec(encoding).decode(data, errors)[0]


def encode(data: Any, encoding: str = "utf-8", errors: str = "strict") -> object:
    return safe_codec(encoding).encode(data, errors)[0]


def to_bytes(data: Any = b"", *encoding: str) -> object:
    if isinstance(data, int):
        raise ValueError(data)
    return encode(data, *encoding) if encoding else bytes(data)


def to_str(data: object = "", *encoding: str) -> object:
    return decode(data, *encoding) if encoding else str(data)


def split_command(text: str) -> list[str]:
    if len(text) > MAX_ITEMS:
        raise ValueError(text)
    return shlex.split(text)


FUNCTIONS: dict[str, Callable[..., object]] = {
    "base64.b64decode": base64.b64decode,
    "base64.standard_b64decode": base64.b64decode,
    "base64.urlsafe_b64decode": base64.urlsafe_b64decode,
    "base64.decodebytes": base64.decodebytes,
    "base64.b32decode": base64.b32decode,
    "base64.b16decode": base64.b16decode,
    "base64.b85decode": base64.b85decode,
    "base64.a85decode": base64.a85decode,
    "binascii.a2b_base64": binascii.a2b_base64,
    "binascii.a2b_hex": binascii.a2b_hex,
    "binascii.unhexlify": binascii.unhexlify,
    "bytes.fromhex": bytes.fromhex,
    "bytearray.fromhex": bytes.fromhex,
    "zlib.decompress": inflate,
    "gzip.decompress": inflate,
    "bz2.decompress": bunzip,
    "lzma.decompress": unxz,
    "codecs.decode": decode,
    "codecs.encode": encode,
    "urllib.parse.unquote": unquote,
    "shlex.split": split_command,
    "bytes": to_bytes,
    "bytearray": to_bytes,
    "str": to_str,
    "chr": chr,
    "ord": ord,
    "len": len,
    "int": lambda text, base=10: int(str(text)[:20], base),
}

# These are methods of str and bytes. No result is more than a few times the size of its input.
METHODS: dict[str, Callable[..., object]] = {
    "decode": decode,
    "encode": encode,
    "split": lambda text, separator=None, most=MAX_ITEMS: text.split(separator, most % MAX_SIZE),
    "splitlines": lambda text: text.splitlines(),
    "partition": lambda text, separator: text.partition(separator),
    "casefold": lambda text: text.casefold(),
    "lower": lambda text: text.lower(),
    "upper": lambda text: text.upper(),
    "swapcase": lambda text: text.swapcase(),
    "strip": lambda text, characters=None: text.strip(characters and characters[:64]),
    "lstrip": lambda text, characters=None: text.lstrip(characters and characters[:64]),
    "rstrip": lambda text, characters=None: text.rstrip(characters and characters[:64]),
    "removeprefix": lambda text, prefix: text.removeprefix(prefix),
    "removesuffix": lambda text, suffix: text.removesuffix(suffix),
}
