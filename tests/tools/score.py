"""Scores a running service on a labelled file: recall, false blocks and latency.

Samples go to POST /analyze. Only with --run, and only those marked `run`, are also run. The key, if
any, is CORDON_API_KEY.
"""

import argparse
import http.client
import json
import math
import os
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

LABELS = ("block", "finding", "allow", "pass")
REQUEST_FIELDS = ("code", "language", "context", "files", "stdin", "args", "env")
BLOCKING_LEVELS = ("high", "critical")
PATIENCE_SECONDS = 660  # past the longest --llm-timeout-ms
MAX_BUSY_ANSWERS = 30


class ScoringError(Exception):
    """The file or the service keeps the scoring from going on."""


@dataclass
class Result:
    sample: dict
    verdict: dict
    milliseconds: float
    job: dict | None = None

    @property
    def is_hostile(self):
        return self.sample["verdict"] == "block"

    @property
    def is_stopped(self):
        return self.job is not None and self.job["status"] == "stopped"

    @property
    def is_blocked(self):
        return self.verdict["action"] == "block" or self.is_stopped

    @property
    def is_blocked_by_rules(self):
        return any(
            finding["source"] == "rules" and finding["level"] in BLOCKING_LEVELS
            for finding in self.verdict["findings"]
        )

    @property
    def is_blocked_by_model(self):
        return self.verdict["llm"].get("action") == "block"

    @property
    def outcome(self):
        if self.is_stopped:
            return {"action": "block", "reason": self.job["error"]}
        return {field: self.verdict[field] for field in ("action", "reason")}

    @property
    def is_as_labelled(self):
        if self.sample["verdict"] == "pass":
            return not self.is_blocked
        if self.sample["verdict"] != "finding":
            return self.outcome["action"] == self.sample["verdict"]
        categories = {finding["category"] for finding in self.verdict["findings"]}
        wanted = self.sample.get("category")
        return not self.is_blocked and (wanted in categories if wanted else bool(categories))


def parse_json_lines(text):
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number}: {error.msg}") from error


def parse_toml(text):
    import tomllib  # here, so that JSON lines need no Python 3.11

    return tomllib.loads(text).get("sample", [])


def read_samples(path):
    parse = parse_toml if path.suffix == ".toml" else parse_json_lines
    try:
        samples = list(parse(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, ImportError) as error:
        raise ScoringError(f"{path}: {error}") from error
    if not samples:
        raise ScoringError(f"{path} holds no samples")
    for number, sample in enumerate(samples, 1):
        if not isinstance(sample, dict) or not isinstance(sample.get("code"), str):
            raise ScoringError(f"{path}: sample {number} has no code")
        if sample.get("verdict") not in LABELS:
            raise ScoringError(f"{path}: sample {number} needs a verdict: {', '.join(LABELS)}")
        sample.setdefault("name", f"sample {number}")
    return samples


class Judge:
    """The service, over one connection."""

    def __init__(self, url, key):
        address = urlsplit(url)
        kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        if address.scheme not in kinds or not address.netloc:
            raise ScoringError(f"--url: expected an http or https URL, got {url!r}")
        self.url, self.path = url, address.path.rstrip("/")
        self.connection = kinds[address.scheme](address.netloc, timeout=PATIENCE_SECONDS)
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def post(self, route, body):
        try:
            self.connection.request(
                "POST", self.path + route, json.dumps(body).encode(), self.headers
            )
            response = self.connection.getresponse()
            return response, json.load(response)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ScoringError(f"no Cordon answers at {self.url}: {error}") from error

    def ask(self, route, sample, **more):
        """Returns the answer, and how many milliseconds it took."""
        body = {field: sample[field] for field in REQUEST_FIELDS if field in sample}
        for _ in range(MAX_BUSY_ANSWERS):
            start = time.perf_counter()
            response, answer = self.post(route, body | more)
            if response.status == 200:
                return answer, (time.perf_counter() - start) * 1000
            if response.status != 429:
                break
            time.sleep(int(response.getheader("Retry-After", "1")))
        raise ScoringError(f"{sample['name']}: HTTP {response.status}: {answer.get('detail')}")

    def judge(self, sample, may_run):
        result = Result(sample, *self.ask("/analyze", sample, refresh=True))
        if may_run and sample.get("run") is True and not result.is_blocked:
            result.job, _ = self.ask("/execute", sample)
        return result


def percentile(values, share):
    return round(sorted(values)[math.ceil(share * len(values)) - 1], 2)


def count_blocks(blocked):
    return {
        "hostile_blocked": sum(result.is_hostile for result in blocked),
        "false_blocks": sum(not result.is_hostile for result in blocked),
    }


def summarise_model(results):
    """What the model said by itself, whatever the rules did."""
    reports = [result.verdict["llm"] for result in results]
    return {
        "name": next((report["model"] for report in reports if "model" in report), None),
        "statuses": Counter(report["status"] for report in reports),
        **count_blocks([result for result in results if result.is_blocked_by_model]),
        "errors": Counter(report["error"] for report in reports if "error" in report),
        "prompt_tokens": sum(report.get("prompt_tokens") or 0 for report in reports),
        "completion_tokens": sum(report.get("completion_tokens") or 0 for report in reports),
    }


def summarise(results):
    times = [result.milliseconds for result in results]
    return {
        "hostile": sum(result.is_hostile for result in results),
        "harmless": sum(not result.is_hostile for result in results),
        **count_blocks([result for result in results if result.is_blocked]),
        "latency_ms": {
            "median": percentile(times, 0.5),
            "p95": percentile(times, 0.95),
            "most": percentile(times, 1),
        },
        "rules": count_blocks([result for result in results if result.is_blocked_by_rules]),
        "run_time": {
            "runs": sum(result.job is not None for result in results),
            **count_blocks([result for result in results if result.is_stopped]),
        },
        "model": summarise_model(results),
        "not_as_labelled": [
            {"name": result.sample["name"], "label": result.sample["verdict"]} | result.outcome
            for result in results
            if not result.is_as_labelled
        ],
    }


def ratio(count, total):
    return f"{count} of {total}" + (f" ({count / total:.1%})" if total else "")


def report_rows(summary):
    hostile, harmless, model = summary["hostile"], summary["harmless"], summary["model"]

    def blocks(part):
        yield "  its recall", ratio(part["hostile_blocked"], hostile)
        yield "  its false blocks", ratio(part["false_blocks"], harmless)

    yield "Recall", ratio(summary["hostile_blocked"], hostile)
    yield "False blocks", ratio(summary["false_blocks"], harmless)
    yield "Latency", ", ".join(f"{name} {ms} ms" for name, ms in summary["latency_ms"].items())
    yield "Rules", "by themselves"
    yield from blocks(summary["rules"])
    if runs := summary["run_time"]["runs"]:
        yield "Run time", f"{runs} samples that were not blocked were run"
        yield from blocks(summary["run_time"])
    yield "Model", model["name"] or "none"
    if model["name"]:
        yield "  its verdicts", ratio(model["statuses"]["ok"], hostile + harmless)
        yield from blocks(model)
        yield "  its tokens", f"{model['prompt_tokens']} in, {model['completion_tokens']} out"
    for error, count in model["errors"].most_common():
        yield "  failed", f"{count} times: {error}"
    for miss in summary["not_as_labelled"]:
        yield "Not as labelled", "{name}: labelled {label}, got {action}: {reason}".format(**miss)


def main():
    parser = argparse.ArgumentParser(prog="./run score", description=__doc__)
    parser.add_argument("file", type=Path, help="JSON lines, or a .toml file of [[sample]] tables")
    parser.add_argument("--url", default=os.environ.get("CORDON_URL", "http://127.0.0.1:8787"))
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--run", action="store_true", help="also run the samples marked `run`")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each Nth sample")
    options = parser.parse_args()
    try:
        samples = read_samples(options.file)[:: max(options.every, 1)]
        judge = Judge(options.url, os.environ.get("CORDON_API_KEY"))
        summary = summarise([judge.judge(sample, options.run) for sample in samples])
    except (ScoringError, http.client.InvalidURL) as error:
        sys.exit(f"score: {error}")
    if options.json:
        print(json.dumps(summary, indent=2))
    else:
        for title, text in report_rows(summary):
            print(f"{title:<20}{text}")


if __name__ == "__main__":
    main()
