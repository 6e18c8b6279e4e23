// E2B's JavaScript client against a running service. tests/e2e/test_e2b_lifecycle.py starts both.
import assert from "node:assert/strict";
import { test } from "node:test";

import { CommandExitError, NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.match(process.env[name] ?? "", /^http:\/\/127\.0\.0\.1:/, `${name} must be local`);
}

function inSandbox(name, body) {
  test(name, async () => {
    const sandbox = await Sandbox.create({ metadata: { "a test": `${name} & co` } });
    try {
      await body(sandbox);
    } finally {
      await sandbox.kill();
    }
  });
}

inSandbox("the lifecycle", async (sandbox) => {
  const query = { metadata: { "a test": "the lifecycle & co" } };
  const listed = await Sandbox.list({ query }).nextItems();
  assert.deepEqual(
    listed.map((each) => each.sandboxId),
    [sandbox.sandboxId],
  );
  await sandbox.setTimeout(3_600_000);
  await sandbox.runCode("x = 5");
  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal((await again.runCode("x")).text, "5");
  assert.ok((await again.getInfo()).endAt - Date.now() > 3_000_000);

  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.runCode("x"), TimeoutError);
  await assert.rejects(sandbox.getInfo(), NotFoundError);
});

inSandbox("code", async (sandbox) => {
  let streamed = "";
  const onStdout = ({ line }) => (streamed += line);
  const execution = await sandbox.runCode("print('é世😀' * 50000); 'hi'", { onStdout });
  assert.equal(streamed, `${"é世😀".repeat(50000)}\n`);
  assert.deepEqual([execution.text, execution.executionCount], ["hi", 1]);

  const { error, logs } = await sandbox.runCode("1 / 0");
  assert.deepEqual([error.name, logs.stderr], ["ZeroDivisionError", []]);
  assert.match(error.traceback, /^Traceback/);
  await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 300 }), TimeoutError);
  await assert.rejects(sandbox.runCode("1", { language: "r" }), /Cordon does not support/);
});

inSandbox("blocked code", async (sandbox) => {
  assert.equal((await sandbox.runCode(process.env.BLOCKED_CODE)).error.name, "ExecutionBlocked");
});

inSandbox("contexts", async (sandbox) => {
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  assert.equal((await sandbox.runCode("import os; os.getcwd()", { context })).text, "/tmp");
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("os", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context);
  assert.equal((await sandbox.listCodeContexts()).length, 1);
});

inSandbox("files", async ({ files }) => {
  const bytes = Uint8Array.from({ length: 300_000 }, (_, index) => index * 7);
  assert.equal((await files.write("data.bin", bytes.buffer)).path, "/home/user/data.bin");
  assert.deepEqual(await files.read("data.bin", { format: "bytes" }), bytes);
  await files.write([
    { path: "d/empty", data: "" },
    { path: '/home/user/d/"é".txt', data: "text" },
  ]);
  assert.deepEqual(
    (await files.list("d")).map(({ name, type, size }) => [name, type, size]),
    [
      ['"é".txt', "file", 4],
      ["empty", "file", 0],
    ],
  );
  assert.equal(await files.read("d/empty"), "");
  assert.deepEqual([await files.makeDir("e"), await files.makeDir("e")], [true, false]);
  assert.equal((await files.rename("d", "e/d")).type, "dir");
  await files.remove("e");
  assert.equal(await files.exists("e/d"), false);
  await assert.rejects(files.read("missing"), NotFoundError);
});

inSandbox("uploads and signed URLs", async (sandbox) => {
  const { files } = sandbox;
  const text = "é\0".repeat(100_000);
  await files.write("packed", text, { gzip: true, metadata: { kind: "notes" } });
  assert.deepEqual((await files.getInfo("packed")).metadata, { kind: "notes" });
  await files.write("streamed", new Blob([text]).stream());
  assert.equal(await files.read("streamed"), text);

  const download = await sandbox.downloadUrl("packed", { useSignatureExpiration: 600 });
  const upload = await sandbox.uploadUrl("a b+c");
  for (const url of [download, upload]) assert.match(url, /^http:\/\/127\.0\.0\.1:/);
  assert.equal(await (await fetch(download)).text(), text);
  const body = new FormData();
  body.append("file", new Blob(["sent"]));
  assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
  assert.equal(await files.read("a b+c"), "sent");
});

inSandbox("a watch and metrics", async (sandbox) => {
  let report;
  const written = new Promise((resolve) => (report = resolve));
  const onEvent = (event) => event.type === "write" && report(event);
  const watch = await sandbox.files.watchDir(".", onEvent, { recursive: true });
  await sandbox.files.write("d/e/new", "text");
  assert.equal((await written).name, "d/e/new");
  await watch.stop();
  assert.ok((await sandbox.getMetrics()).at(-1).diskUsed > 0);
});

inSandbox("a terminal", async ({ pty }) => {
  let shown = "";
  const onData = (data) => (shown += Buffer.from(data));
  const terminal = await pty.create({ cols: 80, rows: 24, onData });
  await pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  assert.equal((await terminal.wait()).exitCode, 0);
  assert.match(shown, /30 100\r\n/);
});

inSandbox("commands", async ({ commands }) => {
  const { stdout } = await commands.run("echo $NAME $PWD", { envs: { NAME: "é" } });
  assert.equal(stdout, "é /home/user\n");
  await assert.rejects(commands.run("exit 3"), (e) => e instanceof CommandExitError && e.exitCode === 3);
  await assert.rejects(commands.run("sleep 150", { timeoutMs: 300 }), TimeoutError);

  const reader = await commands.run("read line; echo got $line", { background: true, stdin: true });
  assert.ok((await commands.list()).some(({ pid }) => pid === reader.pid));
  await commands.sendStdin(reader.pid, "it\n");
  assert.equal((await reader.wait()).stdout, "got it\n");

  const sleeper = await commands.run("sleep 150", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), CommandExitError);
});

inSandbox("pausing, snapshots and forks", async (sandbox) => {
  await sandbox.files.write("f", "kept");
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  assert.deepEqual([(await sandbox.getInfo()).state, await sandbox.isRunning()], ["paused", false]);
  await assert.rejects(sandbox.files.read("f"), /it is paused/);
  await sandbox.connect();

  const { snapshotId } = await sandbox.createSnapshot({ name: "from-javascript" });
  const lifecycle = { onTimeout: "pause", autoResume: true };
  const copies = [await Sandbox.create(snapshotId, { lifecycle }), ...(await sandbox.fork())];
  await copies[0].pause();
  for (const copy of copies) {
    assert.equal(await copy.files.read("f"), "kept");
    await copy.kill();
  }
  assert.equal((await sandbox.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});

inSandbox("a JavaScript context", async (sandbox) => {
  let printed;
  const options = { language: "javascript", onStdout: (message) => (printed = message) };
  const { results } = await sandbox.runCode("console.log(1); ({ a: [1] })", options);
  assert.deepEqual(results[0].json, { a: [1] });
  assert.ok(Math.abs(printed.timestamp / 1e6 - Date.now()) < 600_000);
});
