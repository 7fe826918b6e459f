// Kysely over mysql2, with queries that stop when their caller leaves. For Node.js 22 or later.
//
//   npm install kysely mysql2
//
//   const db = open({ uri: process.env.DATABASE_URL }, { max: 10 });
//   const rows = await db.selectFrom("orders").selectAll().where("id", "=", id).execute({ signal });
//   await db.transaction().execute((trx) => trx.deleteFrom("orders").where("id", "=", id).execute({ signal }));
//   await db.destroy(); // closes the pool

import { Kysely, MysqlDialect, MysqlDriver } from "kysely";

import { driverOn } from "./kysely_driver.mjs";
import { open as openPool } from "./with_node_mysql2.mjs";

// `config` is what mysql.createConnection takes.
export function open(config, options) {
  return new Kysely({ dialect: dialect(config, options) });
}

// As under Kysely's own dialect, mysql2 escapes the values.
export function dialect(config, options) {
  const createDriver = () => driverOn(openPool(config, { prepare: false, ...options }), MysqlDriver, toResult);
  return Object.assign(new MysqlDialect({}), { createDriver });
}

function toResult([result]) {
  if (Array.isArray(result)) return { rows: result };
  return {
    rows: [],
    insertId: BigInt(result.insertId) || undefined,
    numAffectedRows: BigInt(result.affectedRows),
    numChangedRows: BigInt(result.changedRows),
  };
}
