// node-postgres, in its own pool.

import { cancellingFromOutside } from "../cancel_route.mjs";
import { postgresOptions } from "../connection.mjs";

export default async function (load) {
  const { default: pg } = await load("pg");
  const rowsOf = async (source, query) => (await source.query(query)).rows;

  async function open({ target, pool_size, mode }) {
    // No idle timeout, or a warm pool would cool while it waits for its turn in the batch.
    const pool = new pg.Pool({ ...postgresOptions(target), max: pool_size, idleTimeoutMillis: 0 });
    if (mode !== "cancel-aware") {
      return { serve: ({ sql, signal, send }) => send(() => rowsOf(pool, { text: sql, signal })) };
    }
    const control = new pg.Client(postgresOptions(target));
    await control.connect();
    const serve = cancellingFromOutside({
      checkout: () => pool.connect(),
      rowsOf,
      control,
      sessionSql: "SELECT pg_backend_pid() AS id",
      cancelSql: (id) => `SELECT pg_cancel_backend(${id})`,
    });
    return { route: "pg_cancel_backend", serve };
  }

  return { open };
}
