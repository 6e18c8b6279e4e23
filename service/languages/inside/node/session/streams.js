// The standard streams of a session. Descriptors 0 to 2 lead somewhere else in each call, which
// Node's own streams would not survive.
"use strict";

const { readSync, writeSync } = require("fs");
const { Readable, Writable } = require("stream");

const CHUNK_BYTES = 65536;

function writeAll(fd, bytes) {
  for (let done = 0; done < bytes.length;) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
      // A child has made the pipe that it shares non-blocking.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

const OUTPUT = {
  autoDestroy: false,
  write(chunk, _encoding, done) {
    writeAll(this.fd, chunk);
    done();
  },
};

const outputs = [1, 2].map((fd) => Object.assign(new Writable(OUTPUT), { fd }));
let input;

// A call's input is a file, so reading it never waits.
function newInput() {
  const stream = new Readable({
    read() {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
      const size = readSync(0, chunk);
      this.push(size ? chunk.subarray(0, size) : null);
    },
  });
  return Object.assign(stream, { fd: 0 });
}

Object.defineProperties(process, {
  stdin: { get: () => (input ??= newInput()) },
  stdout: { get: () => outputs[0] },
  stderr: { get: () => outputs[1] },
});

function renew() {
  input?.destroy();
  input = undefined;
  // A call may have ended a stream, or been stopped in mid-write. The console and the program still
  // hold the object, so it is set up again in place.
  for (const stream of outputs)
    if (!stream.writable || stream.writableLength || stream.writableCorked)
      Writable.call(stream, OUTPUT);
}

module.exports = { renew, writeAll };
