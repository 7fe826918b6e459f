"""Cases that `stop` and `starvation` both have."""

from cancellab.experiments.base import Case, Race
from cancellab.subjects.catalog import DRIVERS

PG_CANCEL_BACKEND = Case(
    "pg_cancel_backend",
    "cancel with pg_cancel_backend() from a second connection, not with the protocol's cancel request",
    subject_factors={"route": "pg_cancel_backend"},
    subjects=("psycopg", "psycopg-sync"),
    modes=("cancel-aware",),
)

REMEDY = Case(
    "remedy",
    "the base case, through the very file that the report prints as this stack's remedy",
    subject_factors={"remedy": True},
    subjects=DRIVERS,
    modes=("cancel-aware",),
)

# The next query may be given the killed connection, and its error may reach a pool with no listener.
_KILLED_SESSION = (
    Race(("stopped", "healthy", "starved", "innocent-killed")),
    Race(("crashed",), subjects=("kysely-pg",)),
)
# Two cancels race. After postgres.js 3.x has lost track of requests, a probe may get their rows.
LOSES_TRACK = Race(("stuck", "wrong-rows", "ran-on", "pool-starved"), ("cancel-aware",), ("postgres-js@3.4.9",))

ABORT_STRATEGIES = tuple(
    Case(
        strategy.replace(" ", "-") + ("" if control else "-no-control"),
        f"the query builder's '{strategy}' strategy, {'with' if control else 'without'} a control connection",
        subject_factors={"strategy": strategy, "control": control},
        subjects=("kysely-pg", "kysely-mysql2", "mikro-orm"),
        modes=("signal",),
        races=_KILLED_SESSION if strategy == "kill session" else (),
    )
    for strategy in ("ignore query", "cancel query", "kill session")
    for control in (True, False)
)

RECIPE_UNDER_STRESS = tuple(
    Case(
        f"recipe-{signal}",
        f"the recipe, when the caller leaves as in mode {signal}",
        subject_factors={"signal": signal},
        subjects=("psycopg", "asyncpg", "pymysql", "sqlalchemy-psycopg"),
        modes=("cancel-aware",),
    )
    for signal in ("anyio", "double-cancel")
)

ON_MARIADB = Case(
    "mariadb",
    "the base case on MariaDB Server",
    subjects=(
        "pymysql",
        "aiomysql",
        "asyncmy",
        "mysql-connector",
        "sqlalchemy-aiomysql",
        "node-mysql2",
        "node-mariadb",
    ),
    usual_modes=("signal", "cancel-aware"),
    servers=("mariadb",),
)
