// postgres.js 3 or 4, with queries that stop when their caller leaves. For Node.js 22 or later.
// Each connection runs one query at a time, and query.cancel() is not used: on 3.x it cannot be awaited.
//
//   npm install postgres
//
//   const db = open({ url: process.env.DATABASE_URL }, { max: 10 });
//   const rows = await db.query("SELECT * FROM orders WHERE id = $1", [id], { signal });
//   const same = await db.query((sql) => sql`SELECT * FROM orders WHERE id = ${id}`, [], { signal }); // one query
//   await db.transaction((query) => query("DELETE FROM orders WHERE id = $1", [id]), { signal });
//   await db.close();

import { once } from "node:events";
import net from "node:net";

import postgres from "postgres";

import { ignore, until, within } from "./lease.mjs";
import { createPool } from "./pool.mjs";
import { sendCancelRequest } from "./postgres_cancel.mjs";

const CONNECT_MS = 10_000;
const UNVERIFIED = ["require", "allow", "prefer"];
const MAY_END = ["COMMIT", "ROLLBACK", "PREPARE TRANSACTION"]; // AND CHAIN and TO SAVEPOINT have the same tags
const IF_IN_TRANSACTION = "SELECT 1 WHERE transaction_timestamp() <> statement_timestamp()";

// `config` is the options that postgres() takes, for one host, and perhaps its `url`.
export function open(config, options) {
  return createPool(() => connect(config), options);
}

async function connect({ url, ...config }) {
  const sockets = [];
  let address, target;
  let lost = false;
  let inTransaction = false;

  // Left to itself postgres.js reconnects unseen, and the rest of a transaction would run in autocommit.
  async function socket({ host: [host, another], port: [port], path }) {
    if (another) throw new Error("Give one host.");
    if (lost || (sockets.length && !target)) throw new Error("The connection to the database was lost.");
    const opened = Object.assign(net.connect(address ?? (path ? { path } : { host, port })), { host, port });
    sockets.push(opened.setNoDelay(true).on("error", ignore));
    await once(opened, "connect");
    address ??= path ? { path } : { host: opened.remoteAddress, port };
    return opened;
  }

  const own = { max: 1, idle_timeout: null, max_lifetime: null, socket, onclose: () => (lost = true) };
  const sql = url ? postgres(url, { ...config, ...own }) : postgres({ ...config, ...own });

  function destroy() {
    lost = true;
    for (const opened of sockets) opened.destroy();
    sql.end({ timeout: 0 }).catch(ignore);
  }

  async function query(statement, values = []) {
    // The driver keeps the transaction's status to itself. With one command at a time, their tags tell it.
    const pending = typeof statement === "function" ? statement(sql) : sql.unsafe(statement, values, { simple: false });
    const result = await pending;
    if (["BEGIN", "START TRANSACTION"].includes(result.command)) inTransaction = true;
    if (statement === "COMMIT" || statement === "ROLLBACK") inTransaction = false;
    else if (MAY_END.includes(result.command)) inTransaction = (await sql.unsafe(IF_IN_TRANSACTION)).length > 0;
    return result;
  }

  try {
    const { state } = await within(CONNECT_MS, (late) => until(late, query("SELECT 1")));
    const { host, ssl } = sql.options;
    const tls = UNVERIFIED.includes(ssl) ? { rejectUnauthorized: false } : typeof ssl === "object" ? ssl : {};
    target = { address, host: host[0], pid: state.pid, secret: state.secret, ssl: ssl && tls };
  } catch (error) {
    destroy();
    throw error;
  }
  return {
    query,
    cancel: (deadline) => sendCancelRequest(target, deadline),
    rollBack: () => query(inTransaction ? "ROLLBACK" : "SELECT 1"), // a needless one is logged as a warning
    inTransaction: () => inTransaction,
    isLost: () => lost || sockets[0].destroyed,
    end: () => sql.end(),
    destroy,
  };
}
