// A pool whose callers may leave at any moment. It takes a connection back only when that is known to be clean.
//
// `connect()` resolves to a connection with these methods:
//   query(statement, values)   the driver's own call
//   cancel(deadline)           resolves once the cancel can no longer arrive, and rejects if it still may
//   rollBack()                 one round trip, which ends any transaction
//   inTransaction(), isLost()
//   end(), destroy()           say goodbye; close the socket

import { ignore, Lease, until, within } from "./lease.mjs";

const GOODBYE_MS = 1000;

// `trace(statement, send)` wraps each call to the driver, for logs or metrics.
export function createPool(connect, { max = 10, idleMs = 60_000, trace = (_, send) => send() } = {}) {
  if (!(max >= 1)) throw new RangeError("A pool's max must be at least 1.");
  const idle = new IdleConnections(idleMs);
  const queued = new Set();
  const serving = new Map(); // from a lease to when its place is free again
  let closed;

  function borrow() {
    const lease = new Lease(trace);
    if (closed) lease.end(closed);
    queued.add(lease);
    lease.ended.then(() => queued.delete(lease));
    dispatch();
    return lease;
  }

  function dispatch() {
    for (const lease of queued) {
      if (serving.size >= max) return;
      queued.delete(lease);
      if (lease.isOver) continue;
      const freed = serve(lease).finally(() => {
        serving.delete(lease);
        dispatch();
      });
      serving.set(lease, freed);
    }
  }

  async function serve(lease) {
    try {
      const connection = idle.take() ?? (await connect());
      await ((await lease.hold(connection)) ? idle.keep(connection) : drop(connection));
    } catch (error) {
      lease.end(error);
    }
  }

  // One statement, in autocommit.
  async function query(statement, values, { signal } = {}) {
    if (values?.signal instanceof AbortSignal) throw new TypeError("The signal goes third: query(text, [], { signal }).");
    const lease = borrow();
    try {
      const result = await lease.query(statement, values, { signal });
      if (lease.inTransaction) throw new Error("The statement left a transaction open, so it is rolled back.");
      return result;
    } finally {
      lease.end();
    }
  }

  // Commits only if `work(query)` and all of its statements succeed, even those whose errors `work` catches.
  async function transaction(work, { signal } = {}) {
    const lease = borrow();
    const send = (statement, values) => lease.query(statement, values, { signal, vital: true, inside: true });
    let unanswered = 0;
    let returned = false;

    function query(statement, values) {
      if (returned) return Promise.reject(new Error("The transaction is over: await each of its statements."));
      const answer = send(statement, values);
      const count = () => unanswered--;
      unanswered++;
      answer.then(count, count); // also, an abort must not end the process over a statement that is not yet awaited
      return answer;
    }

    async function run() {
      await lease.query("BEGIN", undefined, { signal, vital: true });
      const result = await work(query);
      returned = true;
      if (unanswered) throw new Error("The work returned before its statements ended, so it is rolled back.");
      await send("COMMIT");
      return result;
    }

    // The work may be waiting for something other than the database.
    const closing = new Promise((_, reject) => lease.ended.then(() => closed && reject(closed)));
    try {
      return await Promise.race([signal ? until(signal, run()) : run(), closing]);
    } finally {
      lease.end();
    }
  }

  // Rejects every call in flight, cancels its statement, and closes every connection.
  async function close() {
    closed ??= new Error("The pool is closed.");
    for (const lease of [...queued, ...serving.keys()]) lease.end(closed);
    await Promise.all([idle.close(), ...serving.values()]);
  }

  return { query, transaction, borrow, close };
}

export class IdleConnections {
  #timers = new Map();
  #idleMs;
  #closed = false;

  constructor(idleMs) {
    this.#idleMs = idleMs;
  }

  // The most recently used, so that the rest can expire.
  take() {
    for (const connection of [...this.#timers.keys()].reverse()) {
      this.#forget(connection);
      if (!connection.isLost()) return connection;
      drop(connection);
    }
  }

  async keep(connection) {
    if (this.#closed) return drop(connection);
    this.#timers.set(connection, setTimeout(() => this.#expire(connection), this.#idleMs));
  }

  async close() {
    this.#closed = true;
    await Promise.all([...this.#timers.keys()].map((connection) => this.#expire(connection)));
  }

  #expire(connection) {
    this.#forget(connection);
    return drop(connection);
  }

  #forget(connection) {
    clearTimeout(this.#timers.get(connection));
    this.#timers.delete(connection);
  }
}

export async function drop(connection) {
  if (!connection.isLost()) await within(GOODBYE_MS, (late) => until(late, connection.end())).catch(ignore);
  connection.destroy();
}
