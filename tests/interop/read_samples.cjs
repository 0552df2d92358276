// What `read_samples http` does, by Node's own server. It gives the requests that were complete,
// and the error that ended them, if one did.
const http = require("node:http");
const readline = require("node:readline");
const { Duplex } = require("node:stream");

const hex = (text) => Buffer.from(text, "latin1").toString("hex");
const settle = () => new Promise(setImmediate);

async function read(sample) {
  const reading = { requests: [], error: null };
  const server = http.createServer({ requireHostHeader: false }, (request) => {
    const parts = [request.method, request.url, ...request.rawHeaders].map(hex);
    const index = reading.requests.push(null) - 1;
    let body = "";
    request.on("data", (data) => (body += data.toString("hex")));
    request.on("end", () => (reading.requests[index] = [...parts, body]));
  });
  server.on("clientError", (error) => (reading.error = error.code));
  const socket = new Duplex({ read() {}, write: (data, encoding, done) => done() });
  server.emit("connection", socket);
  socket.push(sample);
  await settle();
  await settle();
  return reading;
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await read(Buffer.from(line, "hex"))));
  }
})();
