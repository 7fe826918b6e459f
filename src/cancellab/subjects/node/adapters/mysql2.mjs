// mysql2, in its own pool.

import { cancellingFromOutside, KILL_QUERY } from "../cancel_route.mjs";
import { mysqlOptions } from "../connection.mjs";

export default async function (load) {
  const { default: mysql } = await load("mysql2/promise");
  const rowsOf = async (source, query) => (await source.query(query))[0];

  async function open({ target, pool_size, mode }) {
    const pool = mysql.createPool({ ...mysqlOptions(target), connectionLimit: pool_size });
    if (mode !== "cancel-aware") {
      return { serve: ({ sql, signal, send }) => send(() => rowsOf(pool, { sql, signal })) };
    }
    const control = await mysql.createConnection(mysqlOptions(target));
    const serve = cancellingFromOutside({ checkout: () => pool.getConnection(), rowsOf, control, ...KILL_QUERY });
    return { route: "KILL QUERY", serve };
  }

  return { open };
}
