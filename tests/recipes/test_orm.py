"""An ORM session on the connection that SQLAlchemy's recipe lends."""

from contextlib import nullcontext, suppress

import pytest
from recipe_support import insert, only
from sqlalchemy import exc, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from cancellab.recipes import RolledBack

pytestmark = only(["sqlalchemy-psycopg", "sqlalchemy-asyncpg", "sqlalchemy-aiomysql"])


class Base(DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "ledger"
    id: Mapped[int] = mapped_column(primary_key=True)


async def add(session, token):
    session.add(Entry(id=token))
    await session.flush()
    session.expunge_all()


async def commits(session):
    await add(session, 1)
    await session.commit()


async def only_reads(session):
    await session.execute(select(Entry))


async def forgets_to_commit(session):
    await add(session, 1)


async def swallows_a_failed_flush(session):
    await add(session, 1)
    with suppress(exc.IntegrityError):
        await add(session, 1)


async def starts_again(session):
    await swallows_a_failed_flush(session)
    await session.rollback()
    await commits(session)


async def uses_a_savepoint(session):
    await add(session, 1)
    with suppress(exc.IntegrityError):
        async with session.begin_nested():
            await add(session, 1)
    await session.commit()


@pytest.mark.parametrize(
    ("use", "autocommit", "before", "stored"),
    [
        (commits, False, [], {1}),
        (only_reads, False, [], set()),
        (starts_again, False, [], {1}),
        (uses_a_savepoint, False, [], {1}),
        (forgets_to_commit, True, [], {1}),
        (forgets_to_commit, False, [insert(2)], {1, 2}),  # it joins the open transaction, which the recipe commits
        (forgets_to_commit, False, [], None),
        (swallows_a_failed_flush, False, [], None),
    ],
)
async def test_writes_that_a_session_drops_by_itself_are_not_a_success(lab, use, autocommit, before, stored):
    async def work(connection):
        async with AsyncSession(connection) as session:
            await use(session)

    async with lab.open(autocommit=autocommit):
        with pytest.raises(RolledBack, match="ORM session") if stored is None else nullcontext():
            await lab.run(*before, work)
    assert lab.auditor.stored() == (stored or set())
