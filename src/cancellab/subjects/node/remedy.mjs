// Serve requests through a file that the report prints, unmodified. Its `trace` option shows the driver's own calls.

const AN_HOUR_MS = 3_600_000; // or a warm pool would cool while it waits for its turn in the batch

// `call(db, sql, signal)` resolves to rows. `rowsOf` takes them from what the driver itself returns.
export async function throughRemedy(remedy, config, { pool_size }, { route, call, rowsOf }) {
  const sends = new Map();

  async function trace(sql, callDriver) {
    let result;
    await sends.get(sql)(async () => rowsOf((result = await callDriver())));
    return result;
  }

  const db = await remedy.open(config, { max: pool_size, idleMs: AN_HOUR_MS, trace });
  call ??= (db, sql, signal) => db.query(sql, [], { signal }).then(rowsOf);

  async function serve({ sql, signal, send }) {
    sends.set(sql, send);
    return Array.from(await call(db, sql, signal), Object.values);
  }

  return { route, serve };
}
