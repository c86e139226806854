"""Storage locations, checked once and then compared by whole path segments."""

import re
from dataclasses import dataclass
from functools import lru_cache

from lakeward_catalog.errors import BadRequestError

BUILT_IN_BUCKET = "lakeward"
MAX_KEY_BYTES = 1024
MAX_SEGMENT_BYTES = 255
MAX_SEGMENTS = 64
# Leaves room for the files beneath a root, and keeps an STS session policy under its size limit.
MAX_ROOT_BYTES = 512
RESERVED = ".lakeward-"
"""How the names of a local folder's own files start."""

_S3 = re.compile(r"s3[an]?://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:/(.*))?", re.DOTALL)
_FILE = re.compile(r"file:(?://)?/(?!/)(.*)", re.DOTALL)
# Java leaves `*` unescaped in partition folders, so a key may hold a glob's characters. Never hand one to a reader
# that expands them.
_NOT_IN_KEY = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\\]")
# A root is pasted into policies and URLs, where globs, `$`, quotes, `%`, `#` and `+` all mean something.
_NOT_IN_ROOT = re.compile(r"[^\w./=-]")


@dataclass(frozen=True, slots=True)
class Location:
    """A file or folder. The scheme is `s3` (which `s3a` and `s3n` become) or `file`, whose bucket is empty."""

    scheme: str
    bucket: str
    key: str

    @classmethod
    def parse(cls, text: str) -> "Location":
        """Percent signs and globs are literal, as they are to Iceberg's clients. One trailing slash is dropped."""
        if match := _S3.fullmatch(text):
            scheme, bucket, path = "s3", match[1], match[2]
        elif match := _FILE.fullmatch(text):
            scheme, bucket, path = "file", "", match[1]
        else:
            raise _refusal(text, "it must look like s3://bucket/path or file:///path")
        if not path:
            return cls(scheme, bucket, "")
        key = path.removesuffix("/")
        if fault := key_fault(key):
            raise _refusal(text, fault)
        return cls(scheme, bucket, key)

    @classmethod
    def parse_root(cls, text: str) -> "Location":
        """The base location of a table or catalog, which is safe to name in an access policy."""
        root = cls.parse(text)
        if found := _NOT_IN_ROOT.search(root.key):
            raise _refusal(text, f"it holds {found[0]!r}, and a base location may hold only letters, digits and ._-=")
        if fault := reserved_fault(root.key):  # A table that held such a folder could never be purged.
            raise _refusal(text, fault)
        if len(root.key.encode()) > MAX_ROOT_BYTES:
            raise _refusal(text, f"the path of a base location is limited to {MAX_ROOT_BYTES} bytes")
        return root

    def __str__(self) -> str:
        if self.key or not self.bucket:
            return f"{self.scheme}://{self.bucket}/{self.key}"
        return f"{self.scheme}://{self.bucket}"

    def contains(self, other: "Location") -> bool:
        """Whether `other` is this location or lies beneath it."""
        if self.scheme != other.scheme or self.bucket != other.bucket:
            return False
        return not self.key or other.key == self.key or other.key.startswith(self.key + "/")

    def overlaps(self, other: "Location") -> bool:
        return self.contains(other) or other.contains(self)

    def child(self, *parts: str) -> "Location":
        key = "/".join((self.key, *parts) if self.key else parts)
        child = Location(self.scheme, self.bucket, key)
        if fault := key_fault(key):
            raise _refusal(str(child), fault)
        return child

    def ancestors(self) -> list["Location"]:
        """Every folder above this location, from its parent up to the top of the bucket."""
        segments = self.key.split("/") if self.key else []
        return [Location(self.scheme, self.bucket, "/".join(segments[:n])) for n in reversed(range(len(segments)))]


# Every request checks the same few roots several times.
parse_root = lru_cache(1024)(Location.parse_root)


def key_fault(key: str) -> str | None:
    """Why `key` cannot name a file, if it cannot."""
    if found := _NOT_IN_KEY.search(key):
        return f"it holds {found[0]!r}, and a path may hold no control character or backslash"
    encoded = key.encode()
    if len(encoded) > MAX_KEY_BYTES:
        return f"a path is limited to {MAX_KEY_BYTES} bytes"
    segments = encoded.split(b"/")
    if len(segments) > MAX_SEGMENTS:
        return f"a path is limited to {MAX_SEGMENTS} segments"
    if b"" in segments or b"." in segments or b".." in segments:
        return "a path may hold no empty, '.' or '..' segment"
    if max(map(len, segments)) > MAX_SEGMENT_BYTES:
        return f"each segment of a path is limited to {MAX_SEGMENT_BYTES} bytes"
    return None


def reserved_fault(key: str) -> str | None:
    return f"names that start with {RESERVED} are reserved" if f"/{RESERVED}" in f"/{key.casefold()}" else None


def _refusal(text: str, fault: str) -> BadRequestError:
    # A URL's user part may be a password.
    shown = re.sub(r"://[^/]*@", "://...@", text[:2000])[:200]
    return BadRequestError(f"Invalid location {shown!r}: {fault}. Choose another location.")
