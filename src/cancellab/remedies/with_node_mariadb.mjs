// The MariaDB connector, with queries that stop when their caller leaves. For Node.js 22 or later.
//
//   npm install mariadb
//
//   const db = open({ host, port, user, password, database }, { max: 10 });
//   const rows = await db.query("SELECT * FROM orders WHERE id = ?", [id], { signal });
//   await db.transaction((query) => query("DELETE FROM orders WHERE id = ?", [id]), { signal });
//   await db.close();

import net from "node:net";

import * as mariadb from "mariadb";

import { createMysqlPool } from "./mysql_kill.mjs";

// `config` is the object that mariadb.createConnection takes.
export function open(config, options) {
  return createMysqlPool(() => connect(config), options);
}

async function connect({ socketPath: path, ...config }) {
  // The socket is ours to close, because the connector's destroy() sends KILL to whichever server answers.
  const { host = "localhost", port = 3306 } = config;
  let socket;
  const stream = () => (socket = net.connect(path ? { path } : { host, port }).setNoDelay(true));
  const connection = await mariadb.createConnection({ connectTimeout: 10_000, keepAliveDelay: 0, ...config, stream });
  let lost = false;
  connection.on("error", () => (lost = true));

  return {
    query: (text, values) => (values?.length ? connection.execute(text, values) : connection.query(text)),
    arrays: (sql) => connection.query({ sql, rowsAsArray: true, metaAsArray: false }),
    status: () => connection.info.status,
    isLost: () => lost || !connection.isValid(),
    end: () => connection.end(),
    destroy: () => socket.destroy(),
  };
}
