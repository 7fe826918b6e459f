// mysql2, with queries that stop when their caller leaves. For Node.js 22 or later.
//
//   npm install mysql2
//
//   const db = open({ uri: process.env.DATABASE_URL }, { max: 10 });
//   const [rows] = await db.query("SELECT * FROM orders WHERE id = ?", [id], { signal });
//   await db.transaction((query) => query("DELETE FROM orders WHERE id = ?", [id]), { signal });
//   await db.close();

import mysql from "mysql2/promise";

import { createMysqlPool } from "./mysql_kill.mjs";

// `config` is what mysql.createConnection takes. With `prepare: false`, mysql2 escapes values instead of binding them.
export function open(config, { prepare = true, ...options } = {}) {
  return createMysqlPool(() => connect(config, prepare), options);
}

async function connect(config, prepare) {
  // By default one connection may keep nearly all the prepared statements that a server allows.
  const connection = await mysql.createConnection({ maxPreparedStatements: 100, ...config });
  let lost = false;
  let status;
  for (const event of ["error", "end"]) connection.on(event, () => (lost = true));

  async function query(text, values) {
    const [result, fields] = await connection[prepare && values?.length ? "execute" : "query"](text, values);
    // Only a result without columns carries the status. A CALL's last result is such a one.
    const summary = fields ? result[fields.lastIndexOf(undefined)] : result;
    status = summary?.serverStatus ?? status;
    return [result, fields];
  }

  return {
    query,
    arrays: async (sql) => (await connection.query({ sql, rowsAsArray: true }))[0],
    status: () => status,
    isLost: () => lost || connection.connection.stream.destroyed,
    end: () => connection.end(),
    destroy: () => connection.connection.stream.destroy(), // its own destroy() waits for the server to hang up
  };
}
