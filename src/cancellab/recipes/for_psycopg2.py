"""Cancel-safe queries on psycopg2 connections in SQLAlchemy's QueuePool."""

from sqlalchemy.pool import PoolProxiedConnection

from cancellab.recipes.queue_pool import QueuePoolRecipe
from cancellab.recipes.sessions.of_psycopg2 import Psycopg2Session


class ThreadedCancelSafe(QueuePoolRecipe):
    def session_of(self, connection: PoolProxiedConnection) -> Psycopg2Session:
        session: Psycopg2Session | None = connection.info.get("cancellab_session")
        if session is None:
            session = connection.info["cancellab_session"] = Psycopg2Session(connection.dbapi_connection)
        session.threads = self.threads
        return session
