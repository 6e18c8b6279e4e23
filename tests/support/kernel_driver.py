"""Runs in the system's Python: starts a real ipykernel, and runs each line of stdin as a cell.

Each answer is a line of JSON, with the cell's outputs as a notebook would then show them.
"""

import json
import sys
import time

from jupyter_client import KernelManager


def run(client, code):
    answer = {"stdout": "", "stderr": "", "error": None}
    shown, clears_on_next = [], False

    def take(message):
        nonlocal clears_on_next
        kind, content = message["msg_type"], message["content"]
        display_id = content.get("transient", {}).get("display_id")
        if kind == "stream":
            answer[content["name"]] += content["text"]
        elif kind == "error":
            answer["error"] = content["ename"]
        elif kind == "clear_output":
            clears_on_next = content["wait"]
            shown[:] = shown if clears_on_next else []
        elif kind == "update_display_data":
            shown[:] = [(own, content["data"] if own == display_id else old) for own, old in shown]
        elif kind in ("display_data", "execute_result"):
            shown[:] = [*([] if clears_on_next else shown), (display_id, content["data"])]
            clears_on_next = False

    start = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=take, allow_stdin=False, timeout=120)
    answer["ms"] = (time.perf_counter() - start) * 1000
    answer["error"] = answer["error"] or reply["content"].get("ename")
    return answer | {"results": [data for _, data in shown]}


def main():
    start = time.perf_counter()
    manager = KernelManager(transport="ipc", ip=sys.argv[1])
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel()
    try:
        client = manager.client()
        client.start_channels()
        client.wait_for_ready(120)
        print(json.dumps((time.perf_counter() - start) * 1000), flush=True)
        for line in sys.stdin:
            print(json.dumps(run(client, json.loads(line))), flush=True)
    finally:
        manager.shutdown_kernel(now=True)


main()
