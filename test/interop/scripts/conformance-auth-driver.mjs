// The client that the conformance suite's auth scenarios run: it speaks stdio to `connect`,
// and plays the browser by following the URL that `connect` prints.
// Usage: node conformance-auth-driver.mjs BINARY SERVER_URL
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [binary, url] = process.argv.slice(2);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const home = mkdtempSync(join(tmpdir(), "auth-driver-"));
process.on("exit", () => rmSync(home, { recursive: true, force: true }));

// The suite expects this client id, and nobody fetches it.
const args = ["connect", url, "--client-document", "https://conformance-test.local/client-metadata.json"];
if (context.client_id) args.push("--client-id", context.client_id);
if (context.client_secret) {
  writeFileSync(join(home, "secret"), context.client_secret);
  args.push("--client-secret-file", join(home, "secret"));
}
const connect = spawn(binary, args, { env: { HOME: home, XDG_CONFIG_HOME: home, BROWSER: join(home, "none") } });

createInterface({ input: connect.stderr }).on("line", (line) => {
  console.error(line);
  if (/^http:\/\/(localhost|127\.0\.0\.1):/.test(line)) {
    fetch(line).then((page) => page.url.includes("/callback") || connect.kill(), () => connect.kill());
  }
});

const answers = createInterface({ input: connect.stdout })[Symbol.asyncIterator]();
const send = (message) => connect.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
async function ask(id, method, params) {
  send({ id, method, params });
  for (let next = await answers.next(); !next.done; next = await answers.next()) {
    const answer = JSON.parse(next.value);
    if (answer.error) throw new Error(answer.error.message);
    if (answer.id === id) return answer.result;
  }
  throw new Error("connect ended");
}

try {
  await ask(1, "initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "driver", version: "1" } });
  send({ method: "notifications/initialized" });
  const { tools } = await ask(2, "tools/list", {});
  await ask(3, "tools/call", { name: tools[0]?.name ?? "test-tool", arguments: {} });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  connect.stdin.end();
}
