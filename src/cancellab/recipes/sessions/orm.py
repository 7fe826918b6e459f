"""Notice when an ORM Session rolls back writes without being told to: as it closes, or after a failed flush."""

from functools import cache
from typing import Any
from weakref import WeakSet

from sqlalchemy import event
from sqlalchemy.engine import Connection
from sqlalchemy.orm import ORMExecuteState, Session, SessionTransaction

_has_writes: WeakSet[Connection] = WeakSet()
lost_its_writes: WeakSet[Connection] = WeakSet()


@cache
def watch_sessions() -> None:
    event.listen(Session, "before_flush", _writing)
    event.listen(Session, "do_orm_execute", _executing)
    event.listen(Session, "after_rollback", _may_have_rolled_back)
    event.listen(Session, "after_transaction_end", _may_have_rolled_back)
    event.listen(Session, "after_soft_rollback", _told_to_roll_back)


def _writing(session: Session, *_: Any) -> None:
    connection = session.bind
    if isinstance(connection, Connection) and not connection._is_autocommit_isolation():
        _has_writes.add(connection)
        if not event.contains(connection, "commit", _committing):
            event.listen(connection, "commit", _committing)


def _executing(state: ORMExecuteState) -> None:
    if state.is_insert or state.is_update or state.is_delete:
        _writing(state.session)


def _committing(connection: Connection) -> None:
    _has_writes.discard(connection)


def _may_have_rolled_back(session: Session, *_: Any) -> None:
    connection = session.bind
    if isinstance(connection, Connection) and connection in _has_writes and not connection.in_transaction():
        _has_writes.discard(connection)
        lost_its_writes.add(connection)


def _told_to_roll_back(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None and isinstance(session.bind, Connection):
        lost_its_writes.discard(session.bind)
