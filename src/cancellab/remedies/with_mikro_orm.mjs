// MikroORM on PostgreSQL, with queries that stop when their caller leaves. For Node.js 22 or later.
//
//   npm install @mikro-orm/core @mikro-orm/postgresql kysely pg
//
//   const orm = await open({ clientUrl: process.env.DATABASE_URL, entities }, { max: 10 });
//   const em = orm.em.fork({ signal }); // one for each request
//   const order = await em.findOne(Order, id);
//   const rows = await em.execute("SELECT * FROM orders WHERE id = ?", [id]);
//   await orm.close();

import { MikroORM, PostgreSqlConnection, PostgreSqlDriver } from "@mikro-orm/postgresql";

import { dialect } from "./with_kysely_pg.mjs";

const HOOKS = ["onCreateConnection", "onReserveConnection"];

// `config` is what MikroORM.init takes.
export async function open(config, options) {
  // These may set a role or a tenant, so they must not be skipped in silence.
  const hooked = [config, ...(config.replicas ?? [])].some((given) => HOOKS.some((hook) => given[hook]));
  if (hooked || config.sessionContext === "connection") {
    throw new Error(`This pool does not run ${HOOKS.join(", ")} or sessionContext: "connection".`);
  }

  class Connection extends PostgreSqlConnection {
    createKyselyDialect(overrides) {
      const mapped = this.mapOptions(overrides ?? {}); // with MikroORM's own type parsers
      return dialect(mapped, { max: mapped.max, ...options });
    }
  }

  class Driver extends PostgreSqlDriver {
    constructor(configuration) {
      super(configuration);
      this.connection = new Connection(configuration);
      this.replicas = this.createReplicas((replica) => new Connection(configuration, replica, "read"));
    }
  }

  return MikroORM.init({ ...config, driver: Driver });
}
