// What Kysely and MikroORM, which is built on it, share.

export const factors = { strategy: ["ignore query", "cancel query", "kill session"], control: [true, false] };

// `signal` mode leaves every option at its default. `control` is undefined when nobody chose.
export function choices({ mode, factors }) {
  const { strategy, control } = { ...(mode === "cancel-aware" && { strategy: "cancel query", control: true }), ...factors };
  const over = { true: ", control connection", false: ", through the pool", undefined: "" }[control];
  return { control, route: strategy && strategy + over, abortOptions: strategy && { inflightQueryAbortStrategy: strategy } };
}

// Kysely opens control connections with a pg Pool's own `Client` unless the pool has none.
export function withoutClient(pool) {
  return { connect: () => pool.connect(), end: () => pool.end(), options: pool.options };
}

export function calling({ sql: raw }) {
  return async (db, sql, signal, abortOptions) => (await raw.raw(sql).execute(db, { signal, ...abortOptions })).rows;
}

export function serving(kysely, dialect, { route, abortOptions }) {
  const [db, call] = [new kysely.Kysely({ dialect }), calling(kysely)];
  return { route, serve: ({ sql, signal, send }) => send(() => call(db, sql, signal, abortOptions)) };
}
