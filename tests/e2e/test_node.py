"""Which JavaScript programs are ES modules, and TypeScript."""

import re
import uuid

import pytest
from support.running import counting, denials_of, output_of, run

KIND = "\nconsole.log(typeof this === 'object' ? 'commonjs' : 'module')"


def files(contents):
    return [{"path": path, "content": content} for path, content in contents.items()]


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("commonjs", "const text = `\nimport os\nexport PATH\nawait x()`; require('fs')"),
        ("commonjs", "/*\nimport fs from 'fs'\n*/ // import.meta"),
        ("commonjs", "async function main() {\nawait import('fs')\n}\nmain()"),
        ("commonjs", "var await = (x) => x;\nawait (1)"),
        ("module", "void 0; import { sep } from 'path'"),
        ("module", "#!/usr/bin/env node\r\n  if (true) String(await 1)"),
        ("module", "\ufeffexport{}"),
        ("module", "`${await 1}`"),
        ("module", "[await 1, { a: await 2 }]"),
        ("module", "for await (const x of []);"),
        ("module", "import.meta.url"),
        ("module", "const require = 1"),
    ],
)
def test_the_parser_decides_what_is_a_module(node, kind, code):
    job = run(node, code + KIND, {"processes": 1}, language="js")
    assert (job["stdout"], job["stderr"]) == (f"{kind}\n", "")


def test_each_file_is_decided_by_itself(node):
    given = {
        "new.js": "export const a = `${await 1}`",
        "old.js": "exports.b = 2 // export",
        "child.js": "import 'fs'; console.log(await 3)",
    }
    code = """
        import { a } from "./new.js";
        import { b } from "./old.js";
        import { fork } from "child_process";
        console.log(a, b);
        fork("child.js");
    """
    assert output_of(node, code, language="js", files=files(given)) == "1 2\n3\n"


def test_a_package_file_has_the_last_word(node):
    given = files({"package.json": '{"type": "commonjs"}'})
    job = run(node, "import 'fs'", language="js", files=given)
    assert "Cannot use import statement outside a module" in job["stderr"]


def test_a_modules_syntax_error_is_its_own(node):
    job = run(node, "import 'fs';\nlet let = 1", language="js")
    assert job["status"] == "failed"
    assert "main.js:2" in job["stderr"]


TYPESCRIPT = {
    "more than erased syntax": """
        enum Size { Small = 41, Large }
        namespace Shapes { export class Box { constructor(public size: Size) {} } }
        const seal = (target: Function) => void Object.seal(target);
        @seal class Sealed {}
        console.log(Object.isSealed(Sealed) && new Shapes.Box(Size.Large).size);
    """,
    "require beside import": """
        import * as path from "path";
        import os from "node:os";
        if (require.main === module) require("fs").writeSync(1, path.basename("/42") + os.EOL);
    """,
    "require beside await": """
        const { basename } = require("path");
        if (require.main === module && __dirname) console.log(await basename("42"));
    """,
    "other files": """
        import { twice, Count } from "./lib";
        import data from "./data.json";
        import { one } from "./old.js";
        const count: Count = twice(data.n) + one * 2;
        console.log(count);
    """,
    "other files from a module": """
        import { twice, Count } from "./lib/index.js";
        import data from "./data.json";
        const { one } = await import("./old.js");
        console.log((twice(data.n) + one * 2) as Count);
    """,
    "a package that is only a module": "import answer from 'new'; console.log(answer)",
    "a worker": """
        import { Worker, isMainThread } from "worker_threads";
        isMainThread ? new Worker(__filename) : console.log(42 as number);
    """,
}
LIBRARY = {
    "lib/index.ts": "\ufeffexport type Count = number;\r\nexport const twice = (n: Count) => n*2",
    "node_modules/new/package.json": '{"type": "module", "exports": {"import": "./a.js"}}',
    "node_modules/new/a.js": "export default 42",
    "data.json": '{"n": 20}',
    "old.js": "exports.one = 1",
}


@pytest.mark.parametrize("name", TYPESCRIPT)
def test_typescript_runs(node, name):
    job = run(node, TYPESCRIPT[name], language="ts", files=files(LIBRARY))
    assert (job["stdout"], job["stderr"], job["files"]) == ("42\n", "", [])


@pytest.mark.parametrize("start", ["", "await 1;"])
def test_a_typescript_error_has_its_own_line(node, start):
    code = f"interface A {{\n  a: 1;\n}}\n{start}\n\nthrow new RangeError('far');"
    job = run(node, code, language="ts")
    assert (job["status"], job["exit_code"]) == ("failed", 1)
    assert re.search(r"RangeError: far\n.*/workspace/main\.ts:6:7", job["stderr"]), job["stderr"]


@pytest.mark.parametrize(
    ("code", "place"), [("\nlet a: = 1", "main.ts:2:7"), ("import './bad'", "bad.ts:1:4")]
)
def test_typescript_that_does_not_parse_is_a_compile_error(node, code, place):
    job = node.execute(code, language="ts", files=files({"bad.ts": "let 1"}))
    assert job["status"] == "compile_error"
    assert place in job["stderr"]


def test_typescript_takes_compile_args_and_is_compiled_once(node):
    code = f"declare const LEVEL: number; console.log(LEVEL) // {uuid.uuid4()}"
    with counting(node, "cordon_builds_total") as builds:
        for level in (1, 1, 2):
            args = [f"--define:LEVEL={level}"]
            assert output_of(node, code, language="ts", compile_args=args) == f"{level}\n"
    assert builds == {"compiled": 2, "reused": 1}
    job = run(node, code, language="ts", compile_args=["--wrong"])
    assert job["status"] == "compile_error"
    assert "--wrong" in job["stderr"]


def test_typescript_follows_a_tsconfig(node):
    config = '\ufeff{"compilerOptions": {"useDefineForClassFields": true}, // as tsc writes it\r\n}'
    code = "class A { a?: number }; console.log(Object.keys(new A()))"
    assert output_of(node, code, language="ts") == "[]\n"
    given = files({"tsconfig.json": config})
    assert output_of(node, code, language="ts", files=given) == "[ 'a' ]\n"


def test_typescript_has_denials_and_limits(node):
    code = "import fs from 'fs'; fs.writeFileSync('/usr/a', '' as string)"
    assert denials_of(run(node, code, language="ts")) == [("filesystem", "/usr/a")]
    code = "const a: number[][] = []; for (let n = 0; n < 40; n++) a.push(Array(1e6).fill(n + .5))"
    assert run(node, code, {"memory_mb": 48}, language="ts")["status"] == "memory_limit"
