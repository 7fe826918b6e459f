# For each subject, or subject@major: how a service uses what its cancel-aware mode runs.

psycopg: |
  from cancellab.recipes.for_psycopg import AsyncCancelSafe

  safe = AsyncCancelSafe(pool)  # an AsyncConnectionPool
  cursor = await safe.run(lambda connection: connection.execute(sql))
psycopg-sync: |
  from cancellab.recipes.for_psycopg import ThreadedCancelSafe

  safe = ThreadedCancelSafe(pool)  # a ConnectionPool
  rows = await safe.run(lambda connection: connection.execute(sql).fetchall())
psycopg2: |
  from cancellab.recipes.for_psycopg2 import ThreadedCancelSafe

  safe = ThreadedCancelSafe(pool)  # SQLAlchemy's QueuePool
  rows = await safe.run(work)  # work(connection) runs in a thread
asyncpg: |
  from cancellab.recipes.for_asyncpg import AsyncCancelSafe

  safe = AsyncCancelSafe(pool)
  rows = await safe.run(lambda connection: connection.fetch(sql))
pymysql: |
  from cancellab.recipes.for_pymysql import ThreadedCancelSafe

  safe = ThreadedCancelSafe(pool, connect)  # SQLAlchemy's QueuePool, and what opens one more connection
  rows = await safe.run(work)  # work(connection) runs in a thread
aiomysql: &aiomysql |
  from cancellab.recipes.for_aiomysql import AsyncCancelSafe

  safe = AsyncCancelSafe(pool, connect)  # `await connect()` opens one more connection
  rows = await safe.run(work)  # async def work(connection)
asyncmy: *aiomysql
mysql-connector: |
  from cancellab.recipes.for_mysql_connector import AsyncCancelSafe

  safe = AsyncCancelSafe(pool, connect)  # `await connect()` opens one more connection
  rows = await safe.run(work)  # async def work(connection)
sqlalchemy-asyncpg: &sqlalchemy |
  from cancellab.recipes.for_sqlalchemy import AsyncCancelSafe

  safe = AsyncCancelSafe(engine)
  result = await safe.run(lambda connection: connection.execute(statement))
sqlalchemy-psycopg: *sqlalchemy
sqlalchemy-aiomysql: |
  from cancellab.recipes.for_sqlalchemy import AsyncCancelSafe

  safe = AsyncCancelSafe(engine, control=create_async_engine(engine.url, pool_size=1))
  result = await safe.run(lambda connection: connection.execute(statement))
node-pg: |
  // cancellingFromOutside is in cancel_route.mjs, under Sources. Not for use behind a transaction pooler.
  const query = cancellingFromOutside({
    checkout: () => pool.connect(),
    rowsOf: async (client, sql) => (await client.query(sql)).rows,
    control, // a connected pg.Client outside the pool
    sessionSql: "SELECT pg_backend_pid() AS id",
    cancelSql: (id) => `SELECT pg_cancel_backend(${id})`,
  });
  const rows = await query({ sql, signal });
node-mysql2: |
  // cancellingFromOutside and KILL_QUERY are in cancel_route.mjs, under Sources.
  const query = cancellingFromOutside({
    checkout: () => pool.getConnection(),
    rowsOf: async (connection, sql) => (await connection.query(sql))[0],
    control, // a connection outside the pool
    ...KILL_QUERY,
  });
  const rows = await query({ sql, signal });
node-mariadb: |
  // cancellingFromOutside and KILL_QUERY are in cancel_route.mjs, under Sources.
  const query = cancellingFromOutside({
    checkout: () => pool.getConnection(),
    rowsOf: (connection, sql) => connection.query(sql),
    control, // a connection outside the pool
    ...KILL_QUERY,
  });
  const rows = await query({ sql, signal });
postgres-js@3: |
  // Not query.cancel() on the shared pool: reserve a connection, as in the pipeline chapter's `reserved`.
  const reserved = await sql.reserve();
  try {
    signal.throwIfAborted();
    const query = reserved.unsafe(text);
    signal.addEventListener("abort", () => query.cancel());
    return await query;
  } finally {
    reserved.release();
  }
postgres-js: |
  // With max_pipeline: 1 nothing is sent behind a running query, where a late cancel could hit it.
  const sql = postgres(url, { max_pipeline: 1 });
  const rows = await sql`select ...`.signal(signal);
kysely-pg: |
  const dialect = new PostgresDialect({ pool, controlClient: pg.Client });
  await query.execute({ signal, inflightQueryAbortStrategy: "cancel query" });
kysely-mysql2: |
  const dialect = new MysqlDialect({ pool, controlConnection: mysql.createConnection });
  await query.execute({ signal, inflightQueryAbortStrategy: "cancel query" });
mikro-orm: |
  await em.execute(sql, [], { signal, inflightQueryAbortStrategy: "cancel query" });
