// Functions that are run often enough to be compiled, and then sleep in C++.
const fs = require("fs");
const gate = new Int32Array(new SharedArrayBuffer(4));

function awaitReply(last) {
  if (last) fs.writeSync(1, "ready\n");
  return Atomics.wait(gate, 0, last ? 0 : 1).length;
}

function handleRequest(last) {
  return awaitReply(last) + 1;
}

for (let turn = 0; turn <= 100000; turn++) handleRequest(turn === 100000);
