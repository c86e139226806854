"""One request of a recipient: who it is, what it may reach, and what the audit log is told."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from lakeward.sharing import recipients, rights, shares
from lakeward.sharing.recipients import Holder
from lakeward.sharing.schema import shared_tables
from lakeward.sharing.tickets import Ticket
from lakeward_catalog.access.audit import Entry, Outcome
from lakeward_catalog.entity import ROOT, Entity, name_key
from lakeward_catalog.errors import ForbiddenError, LakewardError, NotAuthenticatedError, NotFoundError
from lakeward_catalog.operations.backend import Backend
from lakeward_catalog.operations.vending import open_folders
from lakeward_catalog.permit import Permit
from lakeward_catalog.storage.locations import Location
from lakeward_catalog.store import entities

_DENIALS = (NotAuthenticatedError, ForbiddenError, NotFoundError)


@dataclass(frozen=True)
class Served:
    """A table that the recipient may read, with its sharer's permit."""

    id: str
    name: str
    has_history: bool
    permit: Permit
    folders: list[Location]


class Visit:
    """An error's cause goes to the audit log, and only the error itself to the recipient."""

    def __init__(self, backend: Backend, action: str) -> None:
        self.backend, self._action = backend, action
        self.detail = ""
        self._who, self._object = "", ROOT

    @contextmanager
    def audited(self, *, only_failure: bool = False) -> Iterator[None]:
        try:
            yield
        except LakewardError as error:
            self._record(Outcome.DENIED if isinstance(error, _DENIALS) else Outcome.FAILED, error.__cause__ or error)
            raise
        if not only_failure:
            self._record(Outcome.ALLOWED, self.detail)

    def sign_in(self, authorization: str) -> None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise NotAuthenticatedError("Not authorized: send the bearer token of a profile file.")
        with self.backend.database.read() as connection:
            self._admit(recipients.holder_of(connection, token.strip()))

    def share(self, name: str) -> Entity:
        if name_key(name) != name_key(self.holder.share.name):
            raise NotFoundError(f"Share does not exist: {name}")
        return self.holder.share

    def tables(self, share: str) -> list[Row[Any]]:
        """Those that are served."""
        served = []
        with self.backend.database.one_moment() as connection:
            for row in shares.rows_of(connection, self.share(share).id):
                with suppress(ForbiddenError):
                    rights.serving(connection, row)
                    served.append(row)
        return served

    def table(self, share: str, schema: str, table: str) -> Served:
        name, share_id = f"{schema}.{table}", self.share(share).id
        with self.backend.database.one_moment() as connection:
            self._admit(recipients.holder_by_id(connection, self.holder.token_id))  # At the moment of the rest.
            try:
                return self._served(connection, share_id=share_id, name_key=name_key(name))
            except ForbiddenError as error:
                raise NotFoundError(f"Table does not exist, or is no longer shared: {share}.{name}") from error

    def file(self, ticket: Ticket) -> tuple[Served, Location]:
        """Asks again all that was asked when the ticket was made."""
        location = Location.parse(ticket.location)
        try:
            with self.backend.database.one_moment() as connection:
                self._admit(recipients.holder_by_id(connection, ticket.token_id))
                served = self._served(connection, share_id=self.holder.share.id, id=ticket.shared_id)
            if ticket.is_old and not served.has_history:
                raise ForbiddenError("The table's history is no longer shared.")
            if not any(folder.contains(location) for folder in served.folders):
                raise ForbiddenError("The file is no longer in the table's folders.")
        except _DENIALS as error:
            raise ForbiddenError("Access to this file has been withdrawn. Ask whoever shared it.") from error
        return served, location

    def _admit(self, holder: Holder | None) -> None:
        if holder is None:
            raise NotAuthenticatedError("Not authorized: the token is not valid here. Ask for a new profile file.")
        self._who, self._object = str(holder), holder.share
        if holder.standing != "active":
            raise NotAuthenticatedError(f"Not authorized: the token is {holder.standing}. Ask for a new profile file.")
        self.holder = holder

    def _served(self, connection: Connection, **key: str) -> Served:
        row = connection.execute(select(shared_tables).filter_by(**key)).first()
        if row is None:
            raise ForbiddenError("The table is not in the share.")
        try:
            permit = rights.serving(connection, row)
        except ForbiddenError:
            self._object = entities.get(connection, row.table_id) or self._object
            raise
        self._object, self.detail = permit.entity, f"shared by {permit.caller.name}"
        return Served(row.id, row.name, row.history, permit, open_folders(connection, permit.entity))

    def _record(self, outcome: Outcome, detail: object) -> None:
        on = self._object
        self.backend.gate.audit.hold([Entry(self._who, self._action, on.kind, on.full_name, outcome, str(detail))])
