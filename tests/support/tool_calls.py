"""A caller that runs a job's tools."""


def declare(*names, **schemas):
    """The field `tools`, for tools without a schema and then for those with one."""
    return [{"name": name} for name in names] + [
        {"name": name, "parameters": schema} for name, schema in schemas.items()
    ]


def send_results(client, job, *results):
    return client.post(f"/jobs/{job['id']}/tool_results", {"results": list(results)})


def result_of(call, functions):
    try:
        return {"id": call["id"], "value": functions[call["name"]](**call["arguments"])}
    except LookupError as error:
        return {"id": call["id"], "error": f"nothing is known of {error}"}


def serve(client, job, **functions):
    """Answers calls until the job ends. Returns it, and the calls of each round."""
    rounds = []
    while calls := job["tool_calls"]:
        assert job["status"] == "running"
        rounds.append(calls)
        job = send_results(client, job, *(result_of(call, functions) for call in calls)).expect(200)
    assert job["status"] not in ("queued", "running")
    return job, rounds


def output_of(client, job, **functions):
    job, _ = serve(client, job, **functions)
    assert job["status"] == "succeeded", (job["error"], job["stderr"])
    return job["stdout"]
