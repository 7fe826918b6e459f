// The MariaDB connector, in its own pool.

import { cancellingFromOutside, KILL_QUERY } from "../cancel_route.mjs";
import { mysqlOptions } from "../connection.mjs";

export default async function (load) {
  const mariadb = await load("mariadb");
  const rowsOf = (source, query) => source.query(query);

  async function open({ target, pool_size, mode }) {
    const options = { ...mysqlOptions(target), allowPublicKeyRetrieval: true, connectTimeout: 10_000 };
    const pool = mariadb.createPool({ ...options, connectionLimit: pool_size });
    if (mode !== "cancel-aware") {
      // Under both names that the option might have.
      return { serve: ({ sql, signal, send }) => send(() => rowsOf(pool, { sql, signal, abortSignal: signal })) };
    }
    const control = await mariadb.createConnection(options);
    const serve = cancellingFromOutside({ checkout: () => pool.getConnection(), rowsOf, control, ...KILL_QUERY });
    return { route: "KILL QUERY", serve };
  }

  return { open };
}
