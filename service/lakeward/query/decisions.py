"""What was decided about the names in a query, all of which must be true at one moment.

Each name is checked in its own transaction, since files are read in between. A grant on a view could otherwise be
found before its revoke, and the table beneath it only after its policy had gone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from lakeward_catalog.access.authorize import Access
from lakeward_catalog.access.gate import Gate, access_of
from lakeward_catalog.errors import LakewardError, UnavailableError
from lakeward_catalog.permit import Identity

ACTION = "query"
_ATTEMPTS = 5
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class _Decision:
    identity: Identity
    question: Callable[[Access], object]
    answer: object
    epoch: int | None


class Decisions:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._made: list[_Decision] = []

    def ask(self, identity: Identity, question: Callable[[Access], Answer], *, is_audited: bool = True) -> Answer:
        """The question may be asked again, and its answers are compared."""
        with (self._gate.reading if is_audited else self._gate.checking)(identity, ACTION) as access:
            answer = question(access)
        self._made.append(_Decision(identity, question, answer, access.known.epoch))
        return answer

    def settled(self, resolve: Callable[[], Answer]) -> Answer:
        """Calls `resolve` again if an answer that it was given has changed by the time that it ends."""
        earlier = len(self._made)
        for _ in range(_ATTEMPTS):
            resolved = resolve()
            if len(self._made) == earlier or self._still_hold():
                return resolved
            del self._made[earlier:]
        raise UnavailableError("What the query reads, or who may, changed while it was being checked. Run it again.")

    def forget(self) -> None:
        self._made.clear()

    def _still_hold(self) -> bool:
        with self._gate.checking(self._made[0].identity, ACTION) as now:
            try:
                return all(
                    each.epoch == now.known.epoch
                    or each.question(access_of(now.connection, each.identity, ACTION, now.known)) == each.answer
                    for each in self._made
                )
            except LakewardError:
                return False
