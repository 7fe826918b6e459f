// A Node subject's loop: obey commands on standard input, and report stamped events.
// Arguments: ADAPTER ENVIRONMENT PACKAGES, the last a JSON object from package name to its folder in node_modules.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [adapterPath, environment, packagesJson] = process.argv.slice(2);
const packages = JSON.parse(packagesJson);

function emit(event, detail = {}) {
  const stamped = { t_ns: Number(process.hrtime.bigint()), event, ...detail };
  process.stdout.write(JSON.stringify(stamped, (_, v) => (typeof v === "bigint" ? String(v) : v)) + "\n");
}

function describe(error) {
  const code = error?.errno > 0 ? error.errno : error?.code;
  const fromServer = typeof code === "string" || error?.errno > 0;
  return { code: fromServer ? String(code) : null, error: `${error?.name}: ${error?.message ?? error}` };
}

// A monitor only watches: the process dies just as a service would.
process.on("uncaughtExceptionMonitor", (error) => emit("crashed", describe(error)));
globalThis.console = new console.Console(process.stderr); // what a driver prints must not pass for an event

const { default: importFromEnvironment } = await import(pathToFileURL(`${environment}/import.mjs`));
const load = (name) => importFromEnvironment(packages[name] ?? name);
const versions = Object.fromEntries(
  Object.entries(packages).map(([name, folder]) => [
    name,
    JSON.parse(readFileSync(`${environment}/node_modules/${folder}/package.json`)).version,
  ]),
);
const version = Object.values(versions)[0];
const adapter = await (await import(pathToFileURL(adapterPath))).default(load, version);

const controllers = new Map();
let pool, mode;

const commands = {
  async open(settings) {
    mode = settings.mode;
    pool = await adapter.open(settings);
    emit("opened", { route: pool.route ?? null });
  },

  submit({ requests }) {
    for (const { name, steps } of requests) {
      const report = (event, detail) => emit(event, { request: name, ...detail });
      const controller = new AbortController();
      controllers.set(name, controller);

      // Adapters wrap the driver's own call in this, so that it is told apart from what the caller sees.
      async function send(call) {
        report("sent");
        try {
          const rows = Array.from(await call(), Object.values);
          report("returned", { rows });
          return rows;
        } catch (error) {
          report("raised", describe(error));
          throw error;
        }
      }

      report("submitted");
      const signal = mode === "naive" ? undefined : controller.signal;
      pool.serve({ sql: steps[0].sql, signal, send, report }).then(
        (rows) => report("settled", { outcome: "resolved", rows }),
        (error) => report("settled", { outcome: "rejected", ...describe(error) }),
      );
    }
  },

  abort({ requests }) {
    for (const name of requests) {
      emit("aborted", { request: name });
      controllers.get(name).abort();
    }
  },
};

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const command = JSON.parse(line);
    commands[command.do](command);
  })
  .on("close", () => process.exit(0));

emit("hello", {
  pid: process.pid,
  version,
  versions: { ...versions, node: process.versions.node },
  modes: adapter.modes ?? ["naive", "signal", "cancel-aware"],
  factors: adapter.factors ?? {},
});
