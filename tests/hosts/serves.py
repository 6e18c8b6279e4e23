"""serves.py COMMAND...: starts a service, runs a program of each language on it, and stops it.

It needs only the standard library, and the service may be in a tree that has no Python yet.
"""

import json
import subprocess
import sys
import threading
import urllib.request

PROGRAMS = [
    ("python", "print(6 * 7)"),
    ("python", "import pandas; print(pandas.Series([40, 2]).sum())"),
    ("javascript", "console.log(6 * 7)"),
    ("bash", "echo $((6 * 7))"),
    ("c", '#include <stdio.h>\nint main(void) { printf("%d\\n", 6 * 7); }'),
    ("cpp", '#include <iostream>\nint main() { std::cout << 6 * 7 << "\\n"; }'),
]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def announced_url(log):
    for line in log:
        sys.stderr.write(line)
        if line.startswith("{") and (entry := json.loads(line))["message"] == "listening":
            return entry["url"]
    sys.exit("The service did not start.")


def check_programs(url):
    for language, code in PROGRAMS:
        body = {"language": language, "code": code, "limits": {"timeout_ms": 60_000}}
        with direct.open(f"{url}/execute", json.dumps(body).encode(), timeout=300) as answer:
            job = json.load(answer)
        assert (job["status"], job["stdout"]) == ("succeeded", "42\n"), job
    with direct.open(f"{url}/health", timeout=60) as answer:
        print(f"{len(PROGRAMS)} programs ran. Isolation:", json.load(answer)["isolation"])


def main():
    command = [*sys.argv[1:], "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        try:
            url = announced_url(service.stderr)
            rest_of_log = threading.Thread(target=sys.stderr.writelines, args=[service.stderr])
            rest_of_log.start()
            check_programs(url)
        finally:
            service.terminate()
        rest_of_log.join()
    assert service.returncode == 0, f"the service ended with {service.returncode}"


if __name__ == "__main__":
    main()
