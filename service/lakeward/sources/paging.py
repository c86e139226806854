"""Follows a source's pages to their end, and finds the rows that slip between pages while the source changes."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from lakeward.sources.ahead import one_ahead
from lakeward.sources.json_text import Json, array_of, items, json_spans
from lakeward.sources.source import SourceDownError, SourceError

Place = TypeVar("Place", bound=Hashable)
Page = TypeVar("Page")
_REMEMBERED_PAGES = 32
_REMEMBERED_BYTES = 64 << 20


def pages(
    origin: str,
    first: Place,
    fetch: Callable[[Place], tuple[Page, Place | None]],
    is_work: Callable[[Page], bool] = lambda page: True,
) -> Iterator[Page]:
    """A place is a link, token, offset or last key. `fetch` returns its page and the next place, or None at the end.

    The next page is fetched while the caller works on this one, unless `is_work` says that it is only passed on.
    """

    def walk() -> Iterator[Page]:
        seen: set[Place] = set()
        place: Place | None = first
        while place is not None:
            if place in seen:
                raise SourceError(
                    f"Cannot read {origin}: page {len(seen)} leads back to an earlier one, so the read would never "
                    "end. Check how the source is paged."
                )
            seen.add(place)
            page, place = fetch(place)
            yield page

    return one_ahead(walk(), is_work)


def checked_pages(
    origin: str,
    first: Place,
    fetch: Callable[[Place], tuple[Json, Place | None]],
    identity: Sequence[str],
    advance: Callable[[Place], tuple[tuple[Json, bool], Place | None]] | None = None,
) -> Iterator[Json]:
    """Like `pages`, for places that may be positions. Each page is a JSON array of records.

    When a row that was read is deleted or moves on, the rest move up, and one slips back over the edge of a page. So
    once a page has come, the one before it is fetched again. If that has changed, its unseen records are added, and
    records that were pushed forward over the edge are left out. `identity` names the fields that tell one version of
    a row from all others. With none, the whole record does.

    `advance` is called once for each place in turn, in place of `fetch`. It also tells whether the page is known to
    join the one before it, which then is not fetched again.
    """

    def fetched(place: Place) -> tuple[_Seen[Place], Place | None]:
        records, following = fetch(place)
        return _Seen(place, bytes(records), identity), following

    def advanced(place: Place) -> tuple[_Seen[Place], Place | None]:
        if advance is None:
            return fetched(place)
        (records, joins), following = advance(place)
        return _Seen(place, bytes(records), identity, joins), following

    recent: deque[_Seen[Place]] = deque()
    for page in pages(origin, first, advanced, lambda page: not page.joins):
        if not recent or page.joins or (again := fetched(recent[-1].place)[0]).equals(recent[-1]):
            yield page.unseen(recent) if recent and recent[-1].has_drifted else page.records
        else:
            page.has_drifted = True
            for moved in _slipped_back(origin, again, recent, lambda place: fetched(place)[0], first):
                yield moved.unseen(recent)
                recent[-1].recovered.update(moved.identities)
            yield page.unseen(recent)
        recent.append(page)
        while len(recent) > _REMEMBERED_PAGES or (len(recent) > 2 and _size(recent) > _REMEMBERED_BYTES):
            recent.popleft()


def identities_of(records: Json, identity: Sequence[str]) -> list[Hashable]:
    if not identity:
        return list(map(bytes, items(records)))
    fields = zip(*json_spans(records, identity).to_pydict().values(), strict=True)
    # A record that lacks its key must reach the writer, which refuses it.
    return [each if any(each) else bytes(whole) for each, whole in zip(fields, items(records), strict=True)]


@dataclass
class _Seen(Generic[Place]):
    """A page. Its records are told apart only once something has moved."""

    place: Place
    records: bytes
    identity: Sequence[str]
    joins: bool = False
    has_drifted: bool = False

    @cached_property
    def identities(self) -> list[Hashable]:
        return identities_of(self.records, self.identity)

    @cached_property
    def recovered(self) -> set[Hashable]:
        """The records that were found when it was fetched again."""
        return set()

    def equals(self, other: "_Seen[Place]") -> bool:
        return self.records == other.records or self.identities == other.identities

    def unseen(self, earlier: Sequence["_Seen[Place]"]) -> bytes:
        seen = _identities(earlier)
        return array_of(
            record for record, each in zip(items(self.records), self.identities, strict=True) if each not in seen
        )


def _identities(seen: Sequence[_Seen[Place]]) -> set[Hashable]:
    return set().union(*(page.identities for page in seen), *(page.recovered for page in seen))


def _size(seen: Sequence[_Seen[Place]]) -> int:
    return sum(len(page.records) for page in seen)


def _slipped_back(
    origin: str,
    again: _Seen[Place],
    recent: Sequence[_Seen[Place]],
    fetch: Callable[[Place], _Seen[Place]],
    first: Place,
) -> list[_Seen[Place]]:
    """The latest pages as they are now, back to one that starts with a record that has been read."""
    seen, found = _identities(recent), [again]
    while found[0].place != first and seen.isdisjoint(found[0].identities[:1]):
        if len(found) == len(recent):
            raise SourceDownError(
                f"Cannot read {origin}: its rows moved by more than {len(recent)} pages during the read, so some may "
                "be missed. Run again. If its records differ in every reply, give the pipeline a key."
            )
        found.insert(0, fetch(recent[-1 - len(found)].place))
    return found
