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
  await assert.rejects(files.watchDir(".", () => {}), /Cordon does not support/);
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
