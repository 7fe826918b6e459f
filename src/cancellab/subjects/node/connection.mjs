// A target as the options that Node's drivers take.

import { readFileSync } from "node:fs";

const read = (path) => path && readFileSync(path);

function tls(wanted, { verify, checkName, ca, cert, key }) {
  if (!wanted) return undefined;
  const options = { rejectUnauthorized: Boolean(verify), ca: read(ca), cert: read(cert), key: read(key) };
  return checkName ? { ...options, verifyIdentity: true } : { ...options, checkServerIdentity: () => undefined };
}

export function postgresOptions({ host, port, user, password, database, tls: wanted, options: o }) {
  const verify = o.sslmode?.startsWith("verify");
  const checkName = o.sslmode === "verify-full";
  const ssl = tls(wanted, { verify, checkName, ca: o.sslrootcert, cert: o.sslcert, key: o.sslkey });
  return { host, port, user, password, database, ssl: ssl ?? false, options: o.options, application_name: o.application_name };
}

export function mysqlOptions({ host, port, user, password, database, tls: wanted, options: o }) {
  const verify = o.ssl_verify_cert || o.ssl_verify_identity;
  const ssl = tls(wanted, { verify, checkName: o.ssl_verify_identity, ca: o.ssl_ca, cert: o.ssl_cert, key: o.ssl_key });
  return { ...(host.startsWith("/") ? { socketPath: host } : { host, port }), user, password, database, ssl };
}
