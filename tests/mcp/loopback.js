// The reference server listens on every interface and can show its environment.
// This keeps it to a free port on loopback, and prints the address.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`http://127.0.0.1:${this.address().port}/mcp`));
};
