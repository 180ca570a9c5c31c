// The `service` example as a process, on a model server that the test holds. SERVICE names the program.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

export const STAFF_TOKEN = "staff-token";

/**
 * Starts a model server for the test `t`. `reply` is given the last message, and yields the parts of a turn: text,
 * `{ tool, ...arguments }`, or an HTTP status to fail with.
 */
async function startModel(t, reply) {
  const server = createServer(async (request, response) => {
    const { messages, stream } = await json(request);
    const deltas = [];
    const send = (delta, finish_reason = null) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    };
    for await (const part of reply(messages.findLast((it) => it.role === "user" || it.role === "tool"))) {
      if (typeof part === "number") return response.writeHead(part).end('{"error": {"message": "the key of acct-7 is revoked"}}');
      const { tool: name, ...rest } = typeof part === "string" ? {} : part;
      const call = { index: 0, id: "call00001", type: "function", function: { name, arguments: JSON.stringify(rest) } };
      deltas.push(name ? { tool_calls: [call] } : { content: part });
      if (stream) send(deltas.at(-1));
    }
    const tool_calls = deltas.find((it) => it.tool_calls)?.tool_calls;
    const finish_reason = tool_calls ? "tool_calls" : "stop";
    if (stream) {
      send({}, finish_reason);
      return response.end("data: [DONE]\n\n");
    }
    const message = { role: "assistant", content: deltas.map((it) => it.content ?? "").join(""), tool_calls };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ choices: [{ index: 0, message, finish_reason }] }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/v1`;
}

/** A new store and model for the test `t`. `start` adds a replica, and `printed` has the lines of them all. */
export async function shop(t, reply) {
  const env = { STAFF_TOKEN, OPENAI_BASE_URL: await startModel(t, reply), OPENAI_MODEL: "mock" };
  const folder = mkdtempSync(join(tmpdir(), "service-"));
  const [printed, kills] = [[], []];
  t.after(async () => {
    await Promise.all(kills.map((kill) => kill()));
    rmSync(folder, { recursive: true });
  });
  async function start(port = 0) {
    const child = spawn(process.env.SERVICE, [join(folder, "chats.db"), `${port}`], { env, stdio: ["ignore", "pipe", "inherit"] });
    const closed = once(child, "close");
    const kill = () => (child.kill("SIGKILL"), closed);
    kills.push(kill);
    const url = await new Promise((resolve, reject) => {
      closed.then(() => reject(new Error("the service ended before it listened")), reject);
      createInterface(child.stdout).on("line", (line) => {
        printed.push(line);
        if (line.startsWith("Listening on ")) resolve(new URL(line.split(" ")[2]));
      });
    });
    return { url: url.origin, port: url.port, kill };
  }
  return { start, printed };
}
