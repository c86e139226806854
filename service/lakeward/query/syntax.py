"""SQL as text, as tokens and as DuckDB's own syntax tree."""

import re
import string
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache, cached

from lakeward.query.errors import SqlError, sql_error
from lakeward.query.pool import Budget, Pool
from lakeward.query.relations import Node
from lakeward.wire import Frame

MAX_SQL_CHARACTERS = 1_000_000
ONLY_QUERIES = (
    "this kind of statement is not supported. Use SELECT, or another that the SQL guide lists. "
    "A PIVOT needs an IN list."
)
TOO_DEEP = "SQL error: it is nested too deeply. Split it up with WITH."
_CACHE_BYTES = 8 * 2**20
_NOWHERE = 2**63
_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
# To DuckDB these are blanks, and every other character beyond ASCII is a letter.
_BLANKS = r"\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff"
_LETTER = rf"[^\x00-@\[-^`{{-\x7f{_BLANKS}]"
_TAG = rf"\$(?:{_LETTER}(?:{_LETTER}|\d)*+)?\$"
_TOKEN = re.compile(
    rf"""(?P<comment>--[^\r\n]*|/\*)
    | [eE]'(?:[^'\\]|\\.|'')*+'? | '(?:[^']|'')*+'? | "(?:[^"]|"")*+"?
    | (?P<tag>{_TAG}).*?(?:(?P=tag)|\Z)
    | 0[xXbB]\w+ | (?:\d[\d_]*+\.?[\d_]*+|\.\d[\d_]*+)(?:[eE][-+]?\d+)?
    | (?:{_LETTER}|[\d$])++ | [^\s{_BLANKS}]""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_LITERAL = re.compile(rf"[eE]?'|{_TAG}|\.?\d", re.ASCII)


class Token(NamedTuple):
    text: str
    start: int


@cache
def parsers() -> Pool:
    return Pool("lakeward.query.parser", 2)


def check_text(sql: str) -> None:
    if len(sql) > MAX_SQL_CHARACTERS:
        raise SqlError(f"SQL error: it has over {MAX_SQL_CHARACTERS:,} characters. Put long lists in a table.")
    if found := _UNWRITABLE.search(sql):
        before = sql[: found.start()]
        raise sql_error(before, len(before.encode()), f"{found[0]!a} is not a character that SQL may hold.")


def parse(sql: str) -> Node:
    """The query node of one SELECT."""
    check_text(sql)
    try:
        reply = msgspec.json.decode(_ask(b"P" + sql.encode()))
    except RecursionError:
        raise SqlError(TOO_DEEP) from None
    if reply["error"]:
        cause = ONLY_QUERIES if reply["error_message"].startswith("Only SELECT") else reply["error_message"]
        raise sql_error(sql, int(reply["position"]) if "position" in reply else None, cause)
    if (count := len(reply.get("statements", ()))) != 1:
        raise SqlError(f"SQL error: it holds {count} statements. Send one at a time.")
    node: Node = reply["statements"][0]["node"]
    return node


def render(node: Node) -> str:
    return _ask(b"R" + msgspec.json.encode({"error": False, "statements": [{"node": node}]})).decode()


def render_expression(expression: Node) -> str:
    bare = {key: value for key, value in expression.items() if key != "alias"}
    return render(parse("SELECT 1") | {"select_list": [bare]}).removeprefix("SELECT ")


@cached(LRUCache(_CACHE_BYTES, getsizeof=lambda reply: len(reply) + 4096), key=lambda ask: ask, lock=threading.Lock())
def _ask(request: bytes) -> bytes:
    [(kind, reply)] = parsers().ask(request, Budget(30, 1024, advice="It is too complex to parse: split it up."))
    if kind == Frame.FAILED:
        raise SqlError(f"SQL error: {reply.decode()}")
    return reply


def walk(tree: Any) -> Iterator[Node]:
    """Every node, parents first."""
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            yield item
            waiting += reversed(item.values())
        elif isinstance(item, list):
            waiting += reversed(item)


def transformed(tree: Any, change: Callable[[Node, Node], Node]) -> Any:
    """`change` gets each node as it was, and with its children changed. What does not change is shared."""
    if isinstance(tree, list):
        items = [transformed(item, change) for item in tree]
        return tree if all(new is old for new, old in zip(items, tree, strict=True)) else items
    changed = {}
    if isinstance(tree, dict):
        for key, old in tree.items():
            if isinstance(old, dict | list) and (new := transformed(old, change)) is not old:
                changed[key] = new
        return change(tree, tree | changed if changed else tree)
    return tree


def offset_of(node: Node) -> int | None:
    offset: int = node.get("query_location", _NOWHERE)
    return offset if offset < _NOWHERE else None


def path_of(node: Node) -> tuple[str, ...]:
    """A table's or function's name. The node's other fields drop parts of a long one."""
    return tuple(node.get("qualified_name", {}).get("path", ()))


def fold(name: str) -> str:
    """As DuckDB compares names."""
    return name.translate(_ASCII_LOWER)


def in_order(parameters: Iterable[str]) -> list[str]:
    """Named ones as they came, then $1, $2 and so on."""
    return sorted(parameters, key=lambda name: int(name) if name.isdecimal() and len(name) < 20 else 0)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\x00", "' || chr(0) || '") + "'"


def tokens(sql: str) -> list[Token]:
    """Of any text, without its comments. The gate does not rely on them."""
    return list(each_token(sql))


def each_token(sql: str) -> Iterator[Token]:
    position = 0
    while found := _TOKEN.search(sql, position):
        position = _comment_end(sql, found.end()) if found[0] == "/*" else found.end()
        if not found["comment"]:
            yield Token(found[0], found.start())


def _comment_end(sql: str, start: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, start):
        if not (depth := depth + (1 if mark[0] == "/*" else -1)):
            return mark.end()
    return len(sql)


def without_literals(sql: str) -> str:
    """Comments go too, since they may hold anything."""
    pieces, end = [], 0
    for text, start in each_token(sql):
        pieces.append(" " * (0 < end < start) + ("?" if _LITERAL.match(text) else text))
        end = start + len(text)
    return "".join(pieces)
