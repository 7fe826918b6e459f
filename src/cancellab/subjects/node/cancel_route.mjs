// The article's route for drivers that ignore a signal: take a connection, ask which session it is,
// skip the query if the caller has left, and otherwise cancel it over a second connection.

export function cancellingFromOutside({ checkout, rowsOf, control, sessionSql, cancelSql }) {
  let lastCancel = Promise.resolve(); // one at a time, since they share a connection

  return async function serve({ sql, signal, send = (call) => call() }) {
    const connection = await checkout();
    let ownCancel, cancel;
    try {
      signal.throwIfAborted();
      const [{ id }] = await rowsOf(connection, sessionSql);
      signal.throwIfAborted();
      cancel = () => {
        // A cancel that fails shows in the measurement, as a query that ran on.
        ownCancel = lastCancel = lastCancel.then(() => control.query(cancelSql(Number(id)))).catch(console.error);
      };
      signal.addEventListener("abort", cancel);
      return await send(() => rowsOf(connection, sql));
    } finally {
      if (cancel) signal.removeEventListener("abort", cancel);
      await ownCancel;
      connection.release();
    }
  };
}

export const KILL_QUERY = { sessionSql: "SELECT CONNECTION_ID() AS id", cancelSql: (id) => `KILL QUERY ${id}` };
