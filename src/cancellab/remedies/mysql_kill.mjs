// KILL QUERY for MySQL and MariaDB. An id means something only on one server between two restarts, and an address
// may lead to several. So a KILL is sent only over a connection that has just proved to be on that very server.

import { until, within } from "./lease.mjs";
import { createPool, drop, IdleConnections } from "./pool.mjs";

const SET_UP_MS = 10_000;
const CONTROL_IDLE_MS = 10_000;
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;
// The high bits of UUID_SHORT() hold the time at which the server started.
const WHO_AND_WHERE = `SELECT CONNECTION_ID(), CONCAT_WS('/', @@hostname, @@port, @@server_id,
  /*!50700 @@server_uuid, */ UUID_SHORT() >> 24, RIGHT(UUID(), 12))`;

// `connect()` resolves to a connection with query, isLost, end and destroy as in pool.mjs, and two more:
// arrays(text), which resolves to rows as arrays, and status(), the server's latest status flags.
export function createMysqlPool(connect, options) {
  const controls = new IdleConnections(CONTROL_IDLE_MS);

  async function identify(connection) {
    const [[id, server]] = await connection.arrays(WHO_AND_WHERE);
    return { id: BigInt(id), server: String(server) };
  }

  async function kill({ id, server }, deadline) {
    const control = controls.take() ?? (await connect());
    try {
      const reached = await until(deadline, identify(control));
      if (reached.server !== server) throw new Error("The control connection reached another server.");
      await until(deadline, control.arrays(`KILL QUERY ${id}`));
    } catch (error) {
      await drop(control); // the next attempt connects anew, and may reach the right one
      throw error;
    }
    await controls.keep(control);
  }

  async function connectKillably() {
    const connection = await connect();
    try {
      const setUp = connection.query("SET autocommit = 1").then(() => identify(connection));
      const identity = await within(SET_UP_MS, (late) => until(late, setUp));
      return {
        ...connection,
        cancel: (deadline) => kill(identity, deadline),
        rollBack: () => connection.query("ROLLBACK"),
        inTransaction: () => (connection.status() & (IN_TRANSACTION | AUTOCOMMIT)) !== AUTOCOMMIT,
      };
    } catch (error) {
      await drop(connection);
      throw error;
    }
  }

  const pool = createPool(connectKillably, options);
  return { ...pool, close: () => pool.close().then(() => controls.close()) };
}
