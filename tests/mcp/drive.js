// Drives the `mcp_server` example with the reference client, and prints the state that it ends in.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const client = new Client({ name: "drive", version: "1" });
let announcements = 0;
client.setNotificationHandler(ToolListChangedNotificationSchema, () => void announcements++);
await client.connect(new StdioClientTransport({ command: process.argv[2] }));

const tools = async () => (await client.listTools()).tools.map((tool) => tool.name);
const send = (event, payload) => client.callTool({ name: `send_event_${event}`, arguments: payload });

assert.match(client.getInstructions(), /Order 42/);
assert.deepEqual(await tools(), ["send_event_LookUp"]);
assert.equal((await send("Withdraw")).isError, true);
assert.equal((await send("Refund", { cents: 1 })).isError, true);
assert.equal(announcements, 0);

assert.match((await send("LookUp", { order: 42 })).content[0].text, /paid 12000 cents/);
assert.deepEqual(await tools(), ["send_event_Refund", "send_event_Decline"]);
assert.ok(announcements > 0);

const refused = await send("Refund", { cents: 6001 });
assert.equal(refused.isError, true);
assert.match(refused.content[0].text, /6001 cents is more than half/);

const { machine } = (await send("Refund", { cents: 6000 })).structuredContent;
assert.equal(machine.finished, true);
assert.deepEqual(await tools(), []);
await client.close();
console.log(machine.states.join());
