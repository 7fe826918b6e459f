// Kysely over mysql2.

import { mysqlOptions } from "../connection.mjs";
import { choices, factors, serving } from "../kysely_layer.mjs";

export default async function (load) {
  const [kysely, { default: mysql }] = await Promise.all([load("kysely"), load("mysql2")]);

  async function open(settings) {
    const chosen = choices(settings);
    const dialect = new kysely.MysqlDialect({
      pool: mysql.createPool({ ...mysqlOptions(settings.target), connectionLimit: settings.pool_size }),
      controlConnection: chosen.control ? mysql.createConnection : undefined,
    });
    return serving(kysely, dialect, chosen);
  }

  return { open, factors };
}
