// Kysely over node-postgres, with queries that stop when their caller leaves. For Node.js 22 or later.
//
//   npm install kysely pg
//
//   const db = open({ connectionString: process.env.DATABASE_URL }, { max: 10 });
//   const rows = await db.selectFrom("orders").selectAll().where("id", "=", id).execute({ signal });
//   await db.transaction().execute((trx) => trx.deleteFrom("orders").where("id", "=", id).execute({ signal }));
//   await db.destroy(); // closes the pool

import { Kysely, PostgresDialect, PostgresDriver } from "kysely";

import { driverOn } from "./kysely_driver.mjs";
import { open as openPool } from "./with_node_pg.mjs";

const WRITES = ["INSERT", "UPDATE", "DELETE", "MERGE"];

// `config` is what pg.Client takes.
export function open(config, options) {
  return new Kysely({ dialect: dialect(config, options) });
}

export function dialect(config, options) {
  const createDriver = () => driverOn(openPool(config, options), PostgresDriver, toResult);
  return Object.assign(new PostgresDialect({}), { createDriver });
}

function toResult({ command, rowCount, rows = [] }) {
  if (command === "ROLLBACK") return { rows: [{ command }] }; // how Kysely learns that a COMMIT did not commit
  return { rows, numAffectedRows: WRITES.includes(command) ? BigInt(rowCount) : undefined };
}
