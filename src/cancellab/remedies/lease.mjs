// One caller's use of one connection. It is queued, then holding, then over: by an abort, a release or close().
// From then on it sends nothing, and a statement that is still running is cancelled.

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
const GIVE_UP_MS = 5000;
const RELEASED = new Error("This connection has gone back to the pool.");

export const ignore = () => {};

export class Lease {
  #granted = Promise.withResolvers();
  #ended = Promise.withResolvers();
  #previous = this.#granted.promise; // statements take turns
  #waiting = new Set(); // a race against `ended` would keep every result until then
  #trace;
  #connection;
  #reason;
  #running = false;
  #inDoubt = false; // after an error, what a driver remembers of the transaction may be stale
  isOver = false;

  constructor(trace) {
    this.#trace = trace;
  }

  get ended() {
    return this.#ended.promise;
  }

  get inTransaction() {
    return this.#connection.inTransaction();
  }

  // If a `vital` statement fails, the lease ends before the next one can be sent.
  // One that belongs `inside` a transaction fails if that has ended, where it would run in autocommit.
  async query(statement, values, { signal, vital, inside } = {}) {
    const leave = () => this.end(signal.reason);
    if (signal?.aborted) leave();
    signal?.addEventListener("abort", leave);
    const answer = this.#previous.then(() => this.#send(statement, values, { vital, inside }));
    this.#previous = answer.then(ignore, ignore);
    const { promise: told, resolve, reject } = Promise.withResolvers();
    answer.then(resolve, reject);
    if (this.isOver) reject(this.#reason);
    this.#waiting.add(reject);
    try {
      return await told;
    } finally {
      this.#waiting.delete(reject);
      signal?.removeEventListener("abort", leave);
    }
  }

  end(reason = RELEASED) {
    if (this.isOver) return;
    this.isOver = true;
    this.#reason = reason;
    for (const reject of this.#waiting) reject(reason);
    this.#ended.resolve();
  }

  // For the pool. Resolves after the lease is over, to whether the connection is known to be clean.
  async hold(connection) {
    this.#connection = connection;
    this.#granted.resolve();
    await this.ended;
    if (!this.#running && !this.#inDoubt && !connection.inTransaction()) return true;
    return within(GIVE_UP_MS, async (deadline) => {
      if (!(await this.#stop(deadline))) return false;
      await until(deadline, connection.rollBack()); // this round trip also outlasts a cancel that came too late
      return !connection.inTransaction();
    }).catch(() => false);
  }

  async #send(statement, values, { vital, inside }) {
    if (this.isOver) throw this.#reason;
    this.#running = true;
    try {
      if (this.#connection.isLost()) throw new Error("The connection to the database was lost.");
      if (inside && !this.inTransaction) throw new Error("A statement committed or rolled back the transaction early.");
      return await this.#trace(statement, () => this.#connection.query(statement, values));
    } catch (error) {
      this.#inDoubt = true;
      if (vital) this.end(error);
      throw error;
    } finally {
      this.#running = false;
    }
  }

  // A cancel that arrives before its statement does nothing, so it is sent again. False if one may still arrive.
  async #stop(deadline) {
    let allLanded = true;
    for (let pauseMs = FIRST_PAUSE_MS; this.#running; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      deadline.throwIfAborted();
      await until(deadline, this.#connection.cancel(deadline)).catch(() => (allLanded = false));
      await within(pauseMs, (paused) => until(deadline, until(paused, this.#previous))).catch(ignore);
    }
    return allLanded;
  }
}

// Gives `work` a signal that aborts after `ms`, and leaves no timer behind.
export async function within(ms, work) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error(`The database did not answer within ${ms} ms.`)), ms);
  try {
    return await work(late.signal);
  } finally {
    clearTimeout(timer);
  }
}

// Waits for `promise`, but no longer than until `signal` aborts.
export function until(signal, promise) {
  return new Promise((resolve, reject) => {
    const leave = () => reject(signal.reason);
    if (signal.aborted) leave();
    signal.addEventListener("abort", leave);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", leave));
  });
}
