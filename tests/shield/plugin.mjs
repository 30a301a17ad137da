// Starts a server the way that ZugaShield's plugin does, and prints the replies to the calls on standard input.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const command = process.argv[2];
const env = { PYTHONUNBUFFERED: "1", PATH: process.env.PATH };
const probe = (code) => execFileSync(command, ["-c", code], { env, encoding: "utf8" }).trim();
const version = probe("import sys; print('%d.%d' % sys.version_info[:2])");
probe("import zugashield_mcp");

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["-m", "zugashield_mcp.server"], env }));
const replies = [];
for (const [name, args] of JSON.parse(readFileSync(0, "utf8"))) {
  replies.push(await client.callTool({ name, arguments: args }));
}
const { tools } = await client.listTools();
console.log(JSON.stringify({ version, tools: tools.map((tool) => tool.name), replies }));
await client.close();
