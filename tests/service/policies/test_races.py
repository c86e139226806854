"""Ana loses a grant, and only then is what hid rows from her taken away. Both land while her request is checked."""

import pytest

from lakeward.query import binding, resolving
from lakeward.sharing import rights
from lakeward.sharing.visit import Visit
from lakeward_catalog.errors import LakewardError, NotAuthenticatedError, NotFoundError
from tests.service.query.engine.console import open_console
from tests.service.server import unique


@pytest.fixture(scope="module")
def console(service):
    with open_console(service) as opened:
        yield opened


@pytest.fixture
def staff(office):
    office.sql("CREATE TABLE $t AS SELECT 'secret' AS region")
    office.functions().sql("ALTER TABLE $t ADD ROW ACCESS POLICY $ns.own(region)")
    return office


@pytest.fixture
def before(monkeypatch):
    """Has a change land just before the next call of a function."""

    def arrange(owner, name, change):
        def interrupted(*arguments):
            monkeypatch.undo()
            change()
            return getattr(owner, name)(*arguments)

        monkeypatch.setattr(owner, name, interrupted)

    return arrange


def open_up(staff):
    staff.sql("ALTER TABLE $t DROP ROW ACCESS POLICY $ns.own(region)")


def revoke(staff):
    staff.root.revoke("SELECT", staff.ns, staff.ana.role)


@pytest.mark.parametrize("name", ["staff", "lent", "counted"])
def test_a_query_is_refused(console, staff, before, name):
    staff.sql("CREATE VIEW $ns.lent AS FROM $t")
    staff.sql("CREATE FUNCTION $ns.counted() RETURNS BIGINT RETURN (SELECT count(*) FROM $t)")
    before(resolving, "open_table", lambda: (revoke(staff), open_up(staff)))
    with pytest.raises(LakewardError, match="does not exist"):
        console.of(staff.ana)(f"SELECT {staff.ns}.counted()" if name == "counted" else f"FROM {staff.ns}.{name}")


def test_a_query_is_refused_when_what_the_policy_calls_is_opened_up(console, staff, before):
    replace = "CREATE OR REPLACE FUNCTION $ns.{}(region VARCHAR) RETURNS BOOLEAN RETURN {}".format
    staff.sql(replace("allows", "false"))
    staff.sql(replace("own", "$ns.allows(region)"))
    before(binding.Binder, "bound", lambda: (revoke(staff), staff.sql(replace("allows", "true"))))
    with pytest.raises(LakewardError, match="changed while it was being checked"):
        console.of(staff.ana)(f"FROM {staff.table}")


def test_a_query_whose_grant_stays_follows_the_change(console, staff, before):
    before(resolving, "open_table", lambda: open_up(staff))
    assert console.of(staff.ana)(f"FROM {staff.table}") == [("secret",)]


def test_changes_to_other_things_never_hold_a_query_up(console, staff, monkeypatch):
    def open_table(*arguments, real=resolving.open_table):
        opened.append(staff.sql(f"DROP SCHEMA {others.pop()}"))
        return real(*arguments)

    opened, others = [], [unique("other") for _ in range(2)]
    for other in others:
        staff.sql(f"CREATE SCHEMA {other}")
    monkeypatch.setattr(resolving, "open_table", open_table)
    assert console.of(staff.ana)(f"FROM {staff.table}") == []
    assert len(opened) == 1


@pytest.fixture
def visit(console, office):
    """Of a recipient who has signed in to Ana's share of the table, which has had a policy since."""
    office.sql("CREATE TABLE $t AS SELECT 'secret' AS region")
    office.allow("CATALOG_MANAGE_ACCESS", "BYPASS_POLICIES")
    invitation = office.ana.create_share(unique("share"), [office.table])
    office.functions().sql("ALTER TABLE $t ADD ROW ACCESS POLICY $ns.own(region)")
    visit = Visit(console.service.backend, "query")
    visit.sign_in(f"Bearer {invitation.profile.bearer_token}")
    return visit


def test_a_share_is_not_served_once_its_sharer_has_lost_the_table(office, visit, before):
    before(rights, "has_policies", lambda: (revoke(office), open_up(office)))
    with pytest.raises(NotFoundError, match="no longer shared"):
        visit.table(visit.holder.share.name, office.ns, "staff")


def test_a_share_is_not_served_once_its_recipient_is_revoked(office, visit):
    office.root.revoke_recipient(visit.holder.share.name, visit.holder.name)
    open_up(office)
    with pytest.raises(NotAuthenticatedError):
        visit.table(visit.holder.share.name, office.ns, "staff")
