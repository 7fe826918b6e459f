// node-postgres, with queries that stop when their caller leaves. For Node.js 22 or later.
//
//   npm install pg
//
//   const db = open({ connectionString: process.env.DATABASE_URL }, { max: 10 });
//   const { rows } = await db.query("SELECT * FROM orders WHERE id = $1", [id], { signal });
//   await db.transaction((query) => query("DELETE FROM orders WHERE id = $1", [id]), { signal });
//   await db.close();

import pg from "pg";

import { createPool } from "./pool.mjs";
import { sendCancelRequest } from "./postgres_cancel.mjs";

// `config` is what pg.Client takes.
export function open(config, options) {
  return createPool(() => connect(config), options);
}

async function connect(config) {
  const client = new pg.Client({ connectionTimeoutMillis: 10_000, keepAlive: true, ...config });
  const destroy = () => client.connection.stream.destroy();
  let lost = false;
  let status;
  client.on("error", () => (lost = true)); // with no listener, a dropped connection ends the process
  client.connection.on("readyForQuery", (message) => (status = message.status));
  try {
    await client.connect();
  } catch (error) {
    destroy();
    throw error;
  }

  const { host, port, ssl, processID: pid, secretKey: secret } = client;
  const address = host.startsWith("/")
    ? { path: `${host}/.s.PGSQL.${port}` }
    : { host: client.connection.stream.remoteAddress, port };
  const target = { address, host, pid, secret, ssl: ssl && { ...ssl, key: ssl.key } }; // pg hides the key from a spread

  function query(text, values) {
    if (text.submit) throw new TypeError("A cursor or a stream would outlive its turn on the connection.");
    return client.query(text, values);
  }

  return {
    query,
    cancel: (deadline) => sendCancelRequest(target, deadline),
    rollBack: () => client.query(status === "I" ? "SELECT 1" : "ROLLBACK"), // a needless one is logged as a warning
    inTransaction: () => status !== "I",
    isLost: () => lost,
    end: () => client.end(),
    destroy,
  };
}
