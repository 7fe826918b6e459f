// Kysely on the pool in pool.mjs. Its own "cancel query" is not used: that names a session by its id alone, to
// whichever server answers, and takes the connection back even if the cancel failed or a transaction is open.

import { ignore } from "./lease.mjs";

const MYSQL_DEADLOCK = 1213;

// `Driver` is Kysely's own for the dialect. `toResult` turns what the pool returns into Kysely's QueryResult.
export function driverOn(pool, Driver, toResult) {
  class CancelSafeDriver extends Driver {
    async init() {}

    async acquireConnection() {
      const lease = pool.borrow();
      function fail(error) {
        // MySQL has rolled all of it back. If the work caught this and went on, the rest would run in autocommit.
        if (error?.errno === MYSQL_DEADLOCK && lease.inTransaction) lease.end(error);
        throw error;
      }
      return {
        lease,
        executeQuery: ({ sql, parameters }, { signal } = {}) =>
          lease.query(sql, parameters, { signal }).then(toResult, fail),
        async cancelQuery() {}, // the lease cancels, whichever strategy was asked for
        async *streamQuery() {
          throw new Error("This pool does not stream.");
        },
      };
    }

    // Kysely has no signal for BEGIN. So it is only queued, and the first statement, which has one, does the waiting.
    beginTransaction({ lease }, settings) {
      const executeQuery = async ({ sql }) => void lease.query(sql, [], { vital: true }).catch(ignore);
      return super.beginTransaction({ executeQuery }, settings);
    }

    // If this fails the lease is over, and the pool rolls back or drops the connection.
    async rollbackTransaction({ lease }) {
      await lease.query("ROLLBACK", [], { vital: true }).catch(ignore);
    }

    async releaseConnection({ lease }) {
      lease.end();
    }

    destroy() {
      return pool.close();
    }
  }
  return new CancelSafeDriver({});
}
