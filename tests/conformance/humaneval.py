"""The HumanEval and HumanEval-X reference solutions, from the data beside the checkout."""

import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor

from support.shared import shared_path

FILES = {"python": "HumanEval", "javascript": "humaneval_js", "cpp": "humaneval_cpp"}
# console.assert only prints, so a wrong answer would otherwise pass.
STRICT_ASSERT = "console.assert = (ok) => { if (!ok) throw new Error('assertion failed') };\n"
# These fail outside a sandbox too: they are wrong, or need a package.
FAILING = {"JavaScript/112", "JavaScript/155", "JavaScript/162", "CPP/162"}
if not os.path.exists("/usr/include/boost/any.hpp"):
    FAILING |= {"CPP/22", "CPP/137"}


def rows_of(language):
    with gzip.open(shared_path(f"data/{FILES[language]}.jsonl.gz"), "rt") as lines:
        return [json.loads(line) for line in lines]


def program_of(language, row, broken):
    solution = "" if broken else row["canonical_solution"]
    code = f"{row['prompt']}{solution}\n{row['test']}\n"
    if language == "python":
        return f"{code}check({row['entry_point']})\n"
    return STRICT_ASSERT + code if language == "javascript" else code


def faults_of(client, language, rows, broken=False):
    """Runs each row with default settings, and describes those that end as they should not."""

    def fault_of(row):
        job = client.execute(program_of(language, row, broken), language=language)
        must_fail = broken or row["task_id"] in FAILING
        expected = ("failed", "compile_error") if must_fail else ("succeeded",)
        if job["status"] in expected and not job["denials"]:
            return None
        return f"{row['task_id']}: {job['status']} {job['denials']} {job['stderr'][-300:]}"

    with ThreadPoolExecutor(2) as pool:
        return [fault for fault in pool.map(fault_of, rows) if fault]
