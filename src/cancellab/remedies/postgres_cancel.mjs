// PostgreSQL's cancel request. It carries the connection's secret key, so unlike pg_cancel_backend(pid) it cannot
// reach a stranger: not on another server, not after a restart, and not behind a transaction pooler.

import { once } from "node:events";
import net from "node:net";
import tls from "node:tls";

import { ignore } from "./lease.mjs";

const CANCEL_REQUEST = 80877102;
const SSL_REQUEST = 80877103;

// `address` is the one that the connection reached, since a name may stand for several. `ssl` is for tls.connect().
export async function sendCancelRequest({ address, host, ssl, pid, secret }, signal) {
  let socket = net.connect(address).on("error", ignore);
  try {
    await once(socket, "connect", { signal });
    if (ssl) {
      socket.write(message(SSL_REQUEST));
      const [answer] = await once(socket, "data", { signal });
      if (String(answer) === "S") {
        const servername = net.isIP(host) ? undefined : host;
        socket = tls.connect({ socket, host, servername, ...ssl }).on("error", ignore);
        await once(socket, "secureConnect", { signal });
      }
    }
    // The server hangs up once it has acted. PgBouncer forgets a request whose client hangs up first.
    socket.write(message(CANCEL_REQUEST, pid, secret));
    await once(socket.resume(), "end", { signal });
  } finally {
    socket.destroy();
  }
}

function message(...numbers) {
  const bytes = Buffer.alloc(4 + 4 * numbers.length);
  [bytes.length, ...numbers].forEach((number, index) => bytes.writeUInt32BE(number >>> 0, 4 * index));
  return bytes;
}
