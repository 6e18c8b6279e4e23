openapi: 3.1.0
info:
  title: Cordon
  version: 2.0.0
  summary: Runs untrusted code in a sandbox, and judges it first.
  description: |
    `POST /execute` runs a program and answers with a job. `POST /analyze` judges a program and
    never runs it. A session keeps variables and files between calls.

    **Requests.** A body is JSON whatever `Content-Type` says, and at most 32 MiB. A multipart form, a
    compressed body or a part of one (`Content-Range`) is a 400. A field that is `null` counts as
    absent. An unknown field or query parameter is a 400 that names the nearest known one.

    **Errors.** A request that is not carried out gets a 4xx or 5xx and a problem (RFC 9457). What
    the program does is never an HTTP error: test the job's `status`.

    **Keys.** Until a key has been made, the service listens on loopback only and needs none. From
    then on every route needs one but `/health` and this document. A key sees only its own jobs,
    sessions and history; an admin key sees all. When a key is revoked or rotated, its read tokens
    end, its waiting requests get 401, and its open streams and downloads are cut.

    **Lists** are `{"items": [...], "next": CURSOR or null}`, newest first. Times are RFC 3339 in UTC.

    **What may change.** Answers may gain fields. Codes, kinds, categories, events and statuses may
    gain values; any job status but `queued` and `running` is final. Ids and cursors are opaque.
    Messages, hints and rule names may change.
servers:
  - url: /
security:
  - bearer: []
  - apiKey: []
  - basic: []
  - {}
tags:
  - name: Run
    description: Run a program, or many.
  - name: Jobs
    description: Every run is a job, which can be watched, cancelled and read later.
  - name: Analysis
    description: Verdicts from rules and a language model, and their history.
  - name: Sessions
    description: One sandbox whose variables and files last between calls.
  - name: Snapshots
    description: Save a session, and fork it, roll it back or pause it.
  - name: Environments
    description: Named sets of Python packages.
  - name: Secrets
    description: Values that programs can send to certain hosts, and cannot read.
  - name: Service
    description: What the service says about itself.

paths:
  /execute:
    post:
      operationId: execute
      tags: [Run]
      summary: Run a program
      description: |
        Judges the code, runs it in a fresh sandbox and answers with the finished job. A caller that
        hangs up cancels its job, unless it sent an `Idempotency-Key`. If the program calls one of the
        request's `tools`, the answer comes then, with the job still `running` and its `tool_calls`.

        With `?language=` the body is the program itself, and the limits and other scalar fields are
        query parameters, as are `env.NAME` and `metadata.KEY`:
        `curl --data-binary @job.py 'localhost:8787/execute?language=python&timeout_ms=2000'`.
      parameters:
        - $ref: "#/components/parameters/RawLanguage"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        $ref: "#/components/requestBodies/Program"
      responses:
        "200":
          $ref: "#/components/responses/Job"
        "202":
          $ref: "#/components/responses/AcceptedJob"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /batch:
    post:
      operationId: batch
      tags: [Run]
      summary: Run many programs
      description: |
        Each job is an `/execute` body that is merged over `defaults`, and runs in a sandbox of its own.
        One invalid job is a 400 with a `field` such as `jobs[7].code`, and nothing runs. A batch takes
        one place in the queue. Its answer is sent job by job. A caller that hangs up cancels the rest,
        unless it sent an `Idempotency-Key`.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/BatchRequest"
            example:
              defaults:
                code: print(int(input()) * 2)
              jobs:
                - stdin: "1"
                - stdin: "21"
      responses:
        "200":
          description: The finished jobs, in order.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Batch"
        "202":
          description: With `async`, the accepted jobs, in order.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Batch"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs:
    get:
      operationId: listJobs
      tags: [Jobs]
      summary: List jobs
      description: Listed jobs leave out their output, results and file contents. Add `metadata.KEY=VALUE` to filter by metadata.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Owner"
        - $ref: "#/components/parameters/ShortId"
        - name: status
          in: query
          description: List only jobs with one of these statuses, separated by commas.
          schema:
            type: string
          example: queued,running
        - name: passed
          in: query
          description: List only graded jobs that passed, or that did not.
          schema:
            type: boolean
        - name: sha256
          in: query
          description: List only jobs whose code has this hash.
          schema:
            $ref: "#/components/schemas/Sha256"
        - name: session_id
          in: query
          description: List only this session's calls.
          schema:
            type: string
        - name: updated_after
          in: query
          description: List only jobs that were created, started or finished after this time.
          schema:
            $ref: "#/components/schemas/Time"
      responses:
        "200":
          description: A page of jobs.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/JobList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}:
    get:
      operationId: getJob
      tags: [Jobs]
      summary: Get a job
      description: Returns the job as it is now. With `wait_ms`, the answer waits until the job has finished, it has `tool_calls`, or that time has passed.
      parameters:
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/WaitMs"
        - $ref: "#/components/parameters/Token"
      responses:
        "200":
          $ref: "#/components/responses/Job"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}/request:
    get:
      operationId: getJobRequest
      tags: [Jobs]
      summary: Get the request that made a job
      description: Returns the body that made the job. Secret `env` values are `null`, so fill them in before you post it again. A raw program is shown in its JSON form.
      parameters:
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/Token"
      responses:
        "200":
          description: The request.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ExecuteRequest"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}/callback:
    get:
      operationId: getJobCallback
      tags: [Jobs]
      summary: See how far a job's callback has got
      description: It answers 404 for a job that asked for none.
      parameters:
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/Token"
      responses:
        "200":
          description: The callback.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Callback"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}/events:
    get:
      operationId: streamJob
      tags: [Jobs]
      summary: Stream a job's events
      description: |
        Sends server-sent events from the job's start: `stdout` and `stderr` (`{"text"}`), `usage`,
        `denial`, `tool_call` (one of `tool_calls`), and last `done` (the job).
        A stream's text is sent up to half of `output_bytes`. From there on, while the job runs, each
        `tail` (`{STREAM: {"omitted_bytes", "text"}}`) has the latest 32 KiB and replaces the one before.
        `done` has all that is kept. A comment line is sent after 10 seconds of silence.
      parameters:
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/Token"
        - name: Last-Event-ID
          in: header
          description: Resume after the event with this id.
          schema:
            type: string
      responses:
        "200":
          description: The events.
          content:
            text/event-stream:
              schema:
                $ref: "#/components/schemas/JobEvent"
        "204":
          description: "`Last-Event-ID` is that of `done`."
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}/files/{path}:
    get:
      operationId: getJobFile
      tags: [Jobs]
      summary: Download an output file
      description: Returns the file as it was when the job ended.
      parameters:
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/FilePath"
        - $ref: "#/components/parameters/Token"
      responses:
        "200":
          $ref: "#/components/responses/Download"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}/cancel:
    post:
      operationId: cancelJob
      tags: [Jobs]
      summary: Cancel a job
      description: Answers once the job has stopped. A finished job stays as it is.
      parameters:
        - $ref: "#/components/parameters/JobId"
      responses:
        "200":
          $ref: "#/components/responses/Job"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /jobs/{id}/tool_results:
    post:
      operationId: sendToolResults
      tags: [Jobs]
      summary: Answer a job's tool calls
      description: |
        Gives the program the results of some or all of its `tool_calls`, and answers as `/execute` does:
        with the calls that wait next, or with the finished job. Only the job's owner may send results.

        Either all results are taken, or none. An unknown `id` is a 400. A call that already has its
        result is a 409, and so is a job that has ended. Hanging up does not cancel the job.
      parameters:
        - $ref: "#/components/parameters/JobId"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ToolResults"
            example:
              results:
                - id: call_01234567_1
                  value: {temp: 21}
      responses:
        "200":
          $ref: "#/components/responses/Job"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /stats:
    get:
      operationId: getStats
      tags: [Jobs]
      summary: Count jobs over time
      description: Counts every kept job that the caller may see, by the time of its creation. Queued and running jobs count too.
      parameters:
        - name: since
          in: query
          description: Count the jobs created at this time or later. The default is an hour before `until`.
          schema:
            $ref: "#/components/schemas/Time"
        - name: until
          in: query
          description: Count the jobs created before this time. The default is now.
          schema:
            $ref: "#/components/schemas/Time"
        - name: bucket_ms
          in: query
          description: The length of a bucket. The default makes 60 buckets, and more than 10,000 are refused.
          schema:
            type: integer
            minimum: 1
        - $ref: "#/components/parameters/Owner"
      responses:
        "200":
          description: The counts.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Stats"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /analyze:
    post:
      operationId: analyze
      tags: [Analysis]
      summary: Judge a program without running it
      description: |
        Takes any `/execute` body, raw ones too. A verdict is reused only for the same code, language,
        context, files, rules and model. In the `rules` mode the model is not asked.
      parameters:
        - $ref: "#/components/parameters/RawLanguage"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/AnalyzeRequest"
            example:
              code: print(open('/etc/passwd').read())
              context: The user asked for the average of a list.
      responses:
        "200":
          description: The verdict.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Analysis"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /analyses:
    get:
      operationId: listAnalyses
      tags: [Analysis]
      summary: List all analyses
      description: The list has the verdicts of `/analyze`, and those that were made before a run.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Owner"
        - name: sha256
          in: query
          description: List only the verdicts on code whose hash begins with these digits.
          schema:
            type: string
            pattern: "^[0-9a-fA-F]{8,64}$"
      responses:
        "200":
          description: A page of verdicts.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AnalysisList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /analyses/{sha256}:
    get:
      operationId: listAnalysesOfCode
      tags: [Analysis]
      summary: List one program's analyses
      description: What the sandbox refused to the program's runs appears as `runtime` findings. A program with no analysis is a 404.
      parameters:
        - name: sha256
          in: path
          required: true
          description: The code's hash.
          schema:
            $ref: "#/components/schemas/Sha256"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Owner"
      responses:
        "200":
          description: A page of verdicts.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AnalysisList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions:
    post:
      operationId: createSession
      tags: [Sessions]
      summary: Create a session
      description: A session's default limits are higher than a run's. `/limits` shows them.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SessionRequest"
            example:
              limits:
                memory_mb: 512
      responses:
        "201":
          $ref: "#/components/responses/Session"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: listSessions
      tags: [Sessions]
      summary: List sessions
      description: The list includes sessions that have ended.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Owner"
        - $ref: "#/components/parameters/ShortId"
      responses:
        "200":
          description: A page of sessions.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SessionList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}:
    get:
      operationId: getSession
      tags: [Sessions]
      summary: Get a session
      description: Returns the session. Once it has ended, `end_reason` says why.
      parameters:
        - $ref: "#/components/parameters/SessionId"
      responses:
        "200":
          $ref: "#/components/responses/Session"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: endSession
      tags: [Sessions]
      summary: End a session
      description: The session's variables and files are deleted. Its jobs are kept.
      parameters:
        - $ref: "#/components/parameters/SessionId"
      responses:
        "200":
          $ref: "#/components/responses/Session"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/execute:
    post:
      operationId: executeInSession
      tags: [Sessions]
      summary: Run code in a session
      description: |
        Takes an `/execute` body in `python`, `javascript`, `typescript` or `bash`. Calls run in order,
        each with its own `stdin`, `env`, `files`, `tools`, time limits and output. The other limits and the
        environment are the session's, and naming them is a 400. `inline_bytes` defaults to 0.

        Python's last expression, unless it is `None`, is the last of `results`, and top-level `await`
        works. An exception, an exit, a timeout or a cancel ends the call and keeps the variables.
        Where they are lost, the job has the warning `session_reset`, and the files stay. JavaScript and
        TypeScript do the same, with `undefined` for `None`, and share their variables.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/RawLanguage"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        $ref: "#/components/requestBodies/Program"
      responses:
        "200":
          $ref: "#/components/responses/Job"
        "202":
          $ref: "#/components/responses/AcceptedJob"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/ports:
    post:
      operationId: openPort
      tags: [Sessions]
      summary: Open a port
      description: |
        Gives a URL that carries HTTP, streams and WebSockets to that port of the session's loopback. It
        needs no key, so whoever has it can use the server. A port that is open already keeps its URL.
      parameters:
        - $ref: "#/components/parameters/SessionId"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/PortRequest"
            example: {port: 8000}
      responses:
        "201":
          description: The open port.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Port"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: listPorts
      tags: [Sessions]
      summary: List a session's open ports
      description: The lowest comes first.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of ports.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/PortList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/ports/{port}:
    delete:
      operationId: closePort
      tags: [Sessions]
      summary: Close a port
      description: Its URL stops working for good, and its open connections end. The server runs on.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - name: port
          in: path
          required: true
          description: The port's number.
          schema: {type: integer, minimum: 1, maximum: 65535}
          example: 8000
      responses:
        "204":
          description: It is closed.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/files:
    get:
      operationId: listSessionFiles
      tags: [Sessions]
      summary: List a session's files
      description: Lists the regular files under `/workspace`.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of files.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SessionFileList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/files/{path}:
    put:
      operationId: putSessionFile
      tags: [Sessions]
      summary: Upload a file
      description: |
        Send the whole file as raw bytes, as `curl -T FILE` does. The session's `disk_mb` bounds it, not
        the 32 MiB limit on bodies. Missing directories are created. A part of a file (`Content-Range`),
        a form or a compressed body is a 400, and changes nothing.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/FilePath"
      requestBody:
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
            example: Hello, world!
      responses:
        "200":
          description: The file.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SessionFile"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: getSessionFile
      tags: [Sessions]
      summary: Download a file
      description: Returns the file as it is now. Symbolic links are never followed.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/FilePath"
      responses:
        "200":
          $ref: "#/components/responses/Download"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteSessionFile
      tags: [Sessions]
      summary: Delete a file
      description: The file's size no longer counts toward the session's `disk_mb`.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/FilePath"
      responses:
        "204":
          description: It has been deleted.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/snapshots:
    post:
      operationId: createSnapshot
      tags: [Snapshots]
      summary: Take a snapshot
      description: |
        Saves the session's files, shell state and Python variables, after the calls that came before.
        The snapshot is on disk before the answer. Past `--max-snapshots-mb`, the answer is 409.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SnapshotRequest"
            example:
              metadata: {step: loaded}
      responses:
        "201":
          $ref: "#/components/responses/Snapshot"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/restore:
    post:
      operationId: restoreSession
      tags: [Snapshots]
      summary: Roll a session back
      description: |
        Gives the session the state of one of its key's snapshots, and ends its processes. After a
        failure, the session is as it was.
      parameters:
        - $ref: "#/components/parameters/SessionId"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RestoreRequest"
            example:
              snapshot: snap_0123456789abcdef0123456789abcdef
      responses:
        "200":
          $ref: "#/components/responses/Session"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/fork:
    post:
      operationId: forkSession
      tags: [Snapshots]
      summary: Fork a session
      description: |
        Makes independent copies with the session's settings and state, all or none. They are on disk
        before the answer.
      parameters:
        - $ref: "#/components/parameters/SessionId"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ForkRequest"
            example:
              count: 3
      responses:
        "201":
          description: The new sessions.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Forks"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /sessions/{id}/pause:
    post:
      operationId: pauseSession
      tags: [Snapshots]
      summary: Pause a session
      description: |
        Saves the session and frees its processes, its memory and its place in `--max-sessions`. The
        next call or request about its files resumes it.
      parameters:
        - $ref: "#/components/parameters/SessionId"
      responses:
        "200":
          $ref: "#/components/responses/Session"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /snapshots:
    get:
      operationId: listSnapshots
      tags: [Snapshots]
      summary: List snapshots
      description: The newest comes first.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Owner"
        - name: session_id
          in: query
          description: Only the snapshots that were taken of this session.
          schema:
            type: string
      responses:
        "200":
          description: A page of snapshots.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SnapshotList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /snapshots/{id}:
    get:
      operationId: getSnapshot
      tags: [Snapshots]
      summary: Get a snapshot
      description: A snapshot stays until it is deleted, even after its session has ended.
      parameters:
        - $ref: "#/components/parameters/SnapshotId"
      responses:
        "200":
          $ref: "#/components/responses/Snapshot"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteSnapshot
      tags: [Snapshots]
      summary: Delete a snapshot
      description: Sessions that were started from it go on.
      parameters:
        - $ref: "#/components/parameters/SnapshotId"
      responses:
        "204":
          description: It was deleted.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /environments:
    get:
      operationId: listEnvironments
      tags: [Environments]
      summary: List environments
      description: Environments are shared, so every key may use any of them.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of environments.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/EnvironmentList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /environments/{name}:
    put:
      operationId: putEnvironment
      tags: [Environments]
      summary: Create or replace an environment
      description: >-
        Takes an admin key. The packages are installed in the background, and the old version serves
        until that has succeeded. A build in progress is joined if it has the same packages, and
        otherwise stopped.
      parameters:
        - $ref: "#/components/parameters/EnvironmentName"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/EnvironmentRequest"
            example:
              packages: [pandas, "numpy==2.1.*"]
      responses:
        "202":
          $ref: "#/components/responses/Environment"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: getEnvironment
      tags: [Environments]
      summary: Get an environment
      description: Returns the environment. With `wait_ms`, the answer waits until its build has ended or that time has passed.
      parameters:
        - $ref: "#/components/parameters/EnvironmentName"
        - $ref: "#/components/parameters/WaitMs"
      responses:
        "200":
          $ref: "#/components/responses/Environment"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteEnvironment
      tags: [Environments]
      summary: Delete an environment
      description: Takes an admin key. Its build is stopped; runs and sessions that use it go on.
      parameters:
        - $ref: "#/components/parameters/EnvironmentName"
      responses:
        "204":
          description: It has been deleted.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /secrets:
    get:
      operationId: listSecrets
      tags: [Secrets]
      summary: List secrets
      description: Lists the calling key's own secrets, newest first, without their values.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of secrets.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SecretList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /secrets/{name}:
    put:
      operationId: putSecret
      tags: [Secrets]
      summary: Create or replace a secret
      description: >-
        The secret belongs to the calling key, which may have 256. Runs and sessions that already use
        it get the new value, and their open connections to its hosts are ended.
      parameters:
        - $ref: "#/components/parameters/SecretName"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SecretRequest"
            example:
              value: the-real-token
              hosts: [api.github.com]
      responses:
        "200":
          $ref: "#/components/responses/Secret"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: getSecret
      tags: [Secrets]
      summary: Get a secret
      description: Returns everything but the value, which no route returns.
      parameters:
        - $ref: "#/components/parameters/SecretName"
      responses:
        "200":
          $ref: "#/components/responses/Secret"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteSecret
      tags: [Secrets]
      summary: Delete a secret
      description: Its placeholder stops working at once, even in runs and sessions that have started.
      parameters:
        - $ref: "#/components/parameters/SecretName"
      responses:
        "204":
          description: It has been deleted.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Internal"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /health:
    get:
      operationId: getHealth
      tags: [Service]
      summary: Check the service
      description: This route is for load balancers and probes. It needs no key, and answers under any load.
      security: []
      responses:
        "200":
          description: The service accepts work.
          headers:
            Cordon-Node:
              description: The name of the replica that answers, if it has one.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Health"
        "503":
          description: The service is starting, draining, unable to store jobs, or without its database or its lease.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Health"
        "400": {$ref: "#/components/responses/BadRequest"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /nodes:
    get:
      operationId: listNodes
      tags: [Service]
      summary: List the replicas
      description: |
        Needs an admin key. Lists the replicas that share the database, by name. One that is down stays
        in the list for a day. Without a database, the list has only the replica that answers.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The replicas.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/NodeList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /languages:
    get:
      operationId: listLanguages
      tags: [Service]
      summary: List the languages
      description: |
        Lists the languages whose toolchain is installed. A request for a built-in one that is missing
        gets a 400 that names its package.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The languages.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/LanguageList"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /limits:
    get:
      operationId: getLimits
      tags: [Service]
      summary: Get the caller's defaults and ceilings
      description: Returns the limits that apply when a request names none, and the highest that a request may ask for.
      responses:
        "200":
          description: The limits.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CallerLimits"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /metrics:
    get:
      operationId: getMetrics
      tags: [Service]
      summary: Get metrics
      description: Takes an admin or a metrics key.
      responses:
        "200":
          description: Prometheus text.
          headers:
            Cordon-Node:
              description: The name of the replica that answers, if it has one.
              schema:
                type: string
          content:
            text/plain:
              schema:
                type: string
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /openapi.yaml:
    get:
      operationId: getSpec
      tags: [Service]
      summary: Get this document
      description: It needs no key.
      security: []
      responses:
        "200":
          description: OpenAPI 3.1.
          content:
            application/yaml:
              schema:
                type: object
        "400": {$ref: "#/components/responses/BadRequest"}
        "403": {$ref: "#/components/responses/Forbidden"}

  /openapi.json:
    get:
      operationId: getSpecAsJson
      tags: [Service]
      summary: Get this document as JSON
      description: It needs no key.
      security: []
      responses:
        "200":
          description: OpenAPI 3.1.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Specification"
        "400": {$ref: "#/components/responses/BadRequest"}
        "403": {$ref: "#/components/responses/Forbidden"}

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: A key from `cordon keys create NAME`.
    apiKey:
      type: apiKey
      in: header
      name: X-API-Key
      description: The same key.
    basic:
      type: http
      scheme: basic
      description: The same key as the password, with any user name.

  parameters:
    JobId:
      name: id
      in: path
      required: true
      description: The job's id.
      schema:
        type: string
    SessionId:
      name: id
      in: path
      required: true
      description: The session's id.
      schema:
        type: string
    SnapshotId:
      name: id
      in: path
      required: true
      description: The snapshot's id.
      schema:
        type: string
    EnvironmentName:
      name: name
      in: path
      required: true
      description: The environment's name, of up to 64 letters, digits, `.`, `_` and `-`.
      schema:
        type: string
      example: agent-data
    SecretName:
      name: name
      in: path
      required: true
      description: The variable in which a program finds the placeholder. It has up to 128 letters, digits and `_`, and does not start with a digit.
      schema:
        type: string
      example: GITHUB_TOKEN
    FilePath:
      name: path
      in: path
      required: true
      description: The file's path, relative to `/workspace`. It may contain slashes.
      schema:
        type: string
      example: out/plot.png
    Limit:
      name: limit
      in: query
      description: The maximum number of items on a page. A page of large items may have fewer and still have a `next`.
      schema:
        type: integer
        minimum: 1
        maximum: 1000
        default: 50
    Cursor:
      name: cursor
      in: query
      description: The `next` value of the previous page.
      schema:
        type: string
    Owner:
      name: owner
      in: query
      description: Only what belongs to the key with this name. A key that is not an admin finds nothing under another's name.
      schema:
        type: string
        pattern: "^[^,]{1,64}$"
    ShortId:
      name: short_id
      in: query
      description: Only what has an id that ends in these eight digits.
      schema:
        type: string
        pattern: "^[0-9a-fA-F]{8}$"
    WaitMs:
      name: wait_ms
      in: query
      description: How long to wait, in milliseconds. More than 60000 counts as 60000.
      schema:
        type: integer
        minimum: 0
        default: 0
    Token:
      name: token
      in: query
      description: The job's `read_token`, in place of a key, for `EventSource` and `<img>`.
      schema:
        type: string
    RawLanguage:
      name: language
      in: query
      description: Marks the body as the program itself, in this language.
      schema:
        type: string
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: Makes a retry safe. While the job, session, snapshot or fork is kept, the same owner sending this value again gets the first one, and nothing is done again. With a different body it is a 409.
      schema:
        type: string
        minLength: 1
        maxLength: 255

  requestBodies:
    Program:
      required: true
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/ExecuteRequest"
          example:
            code: print(input().upper())
            stdin: hello
            limits:
              timeout_ms: 2000

  responses:
    Job:
      description: The job. Test its `status`.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Job"
    AcceptedJob:
      description: With `async`, the accepted job. It is already stored, so it survives a restart.
      headers:
        Location:
          description: The job's path.
          schema:
            type: string
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Job"
    Session:
      description: The session.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Session"
    Snapshot:
      description: The snapshot.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Snapshot"
    Environment:
      description: The environment.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Environment"
    Secret:
      description: The secret, without its value.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Secret"
    Download:
      description: The bytes, as an attachment. An image works in `<img>`; HTML, CSS and JavaScript are sent as `text/plain`.
      content:
        "*/*":
          schema:
            type: string
            format: binary
    BadRequest:
      description: The body is not JSON (`invalid_json`), or something in the request is wrong (`invalid_request`).
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    Unauthorized:
      description: The key or the read token is missing, wrong or revoked.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    Forbidden:
      description: The key may not do this. Before any key exists, it means that the `Host` or `Origin` is not this machine's.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    NotFound:
      description: The resource does not exist, or belongs to another key.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    Conflict:
      description: The resource's present state does not allow the request, or the `Idempotency-Key` was used with another body.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    TooLarge:
      description: The body is over 32 MiB, the code is over 1 MiB, or a file does not fit.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    Busy:
      description: The queue or a memory budget is full, or the key has reached its limit. Try again after `Retry-After`.
      headers:
        Retry-After:
          description: How many seconds to wait.
          schema:
            type: integer
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    Internal:
      description: The service failed. Its log has the cause.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
    Unavailable:
      description: |
        The service is starting, stopping or unable to store. The code may have run, so retry with an
        `Idempotency-Key`. A load balancer can send `Cordon-Retry-Status: 425`. A service that is
        starting or stopping then answers 425 instead, for a request of which it carried out nothing.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"

  schemas:
    Time:
      type: string
      format: date-time
      examples: ["2026-01-31T12:00:00.000000Z"]
    OptionalTime:
      type: [string, "null"]
      format: date-time
    Sha256:
      type: string
      description: The hash of the UTF-8 bytes of `code` as sent, as `sha256sum` prints it.
      pattern: "^[0-9a-f]{64}$"
    Owner:
      type: [string, "null"]
      description: The key's name. It is `$CORDON_API_KEY` for the key in that variable, and null where there was no key.
    Next:
      type: [string, "null"]
      description: The `cursor` of the next page, or null on the last.
    Strings:
      type: [object, "null"]
      additionalProperties:
        type: [string, "null"]
    Variables:
      type: [object, "null"]
      description: |
        Environment variables. A value whose name contains `KEY`, `TOKEN`, `SECRET`, `PASSWORD` or
        `CREDENTIAL`, in any letter case, is never stored in clear, and is `null` wherever it is shown.
      additionalProperties:
        type: [string, "null"]
    Metadata:
      type: [object, "null"]
      description: The caller's own labels, returned as they were sent.
      maxProperties: 64
      additionalProperties:
        type: [string, number, boolean, "null"]
    Encoding:
      type: [string, "null"]
      enum: [utf8, base64, null]
      default: utf8
    AnalysisMode:
      type: [string, "null"]
      description: |
        The modes are listed strictest first. With `enforce`, a `block` verdict stops the run. `rules`
        does the same without asking the model. With `advise`, the run starts at once, and the job ends
        when it has its verdict. With `off`, the code is not judged.
        Asking for a laxer mode than the caller's default is a 403.
      enum: [enforce, rules, advise, "off", null]

    Problem:
      type: object
      description: Why a request was not carried out (RFC 9457).
      required: [status, code, title, detail]
      properties:
        status:
          type: integer
        code:
          type: string
          enum: [invalid_json, invalid_request, unauthorized, forbidden, not_found, method_not_allowed, conflict, too_large, busy, internal, unavailable]
        title:
          type: string
        detail:
          type: string
          description: What is wrong, and how to fix it.
        field:
          type: string
          description: The field, parameter or header at fault.
      examples:
        - status: 400
          code: invalid_request
          title: Invalid request
          detail: 'limits.memory_mb: expected an integer from 16 to 4096, got "lots"'
          field: limits.memory_mb

    Limits:
      type: [object, "null"]
      description: The operator can change the defaults and the maximums given here. `/limits` shows those in force.
      additionalProperties: false
      properties:
        timeout_ms:
          type: [integer, "null"]
          description: The time from the program's start, not counting `usage.cpu_wait_ms` and `usage.tool_wait_ms`. The default maximum is 600000.
          minimum: 1
          default: 10000
        cpu_ms:
          type: [integer, "null"]
          description: The CPU time, which is unlimited unless set. The default maximum is 600000.
          minimum: 1
        cpu_percent:
          type: [integer, "null"]
          description: The share of CPU, where 100 is one core. Programs see that many CPUs, rounded up. The maximum is 100 for each core.
          minimum: 1
          default: 100
        memory_mb:
          type: [integer, "null"]
          description: Resident memory and written files both count. The default maximum is 4096.
          minimum: 16
          default: 256
        processes:
          type: [integer, "null"]
          description: Processes and threads both count, so 1 allows only the program itself. The default maximum is 512.
          minimum: 1
          default: 256
        output_bytes:
          type: [integer, "null"]
          description: This applies to stdout and to stderr separately. Of longer output, the start and the end are kept.
          minimum: 1
          maximum: 16777216
          default: 1048576
        disk_mb:
          type: [integer, "null"]
          description: The size of all writable directories together. The default maximum is 1024.
          minimum: 1
          default: 64
        network_mb:
          type: [integer, "null"]
          description: What a run, or one call of a session, may send and receive over the network together. The default maximum is 16384.
          minimum: 1
          default: 1024
        tool_timeout_ms:
          type: [integer, "null"]
          description: How long a program may wait for tool calls without getting any result. The default maximum is 3600000.
          minimum: 1
          default: 300000

    NetworkRequest:
      description: |
        What the program may reach. Without it, that is no host, though packages can be installed if the operator
        allows them. `true` asks for all that `/limits` shows, and `false` for nothing, not even packages. A host
        that the operator has not allowed is a 403. A call of a session has the session's, and cannot name its own.
      type: [boolean, object, "null"]
      additionalProperties: false
      properties:
        allow:
          type: [array, "null"]
          description: Each is `NAME`, `*.NAME` or `*`, with an optional `:PORT`. Without a port, it means 80 and 443.
          maxItems: 256
          items:
            type: string
          examples: [[api.example.com, "db.example.com:5432"]]

    NetworkAccess:
      type: object
      required: [allow, packages]
      properties:
        allow:
          type: array
          description: Host patterns, in lower case and ASCII.
          items:
            type: string
        packages:
          type: boolean
          description: Whether `pip install` and `npm install` work.

    InputFile:
      type: object
      required: [path, content]
      additionalProperties: false
      properties:
        path:
          type: string
          description: The path is relative to `/workspace`, and may not lead outside it.
        content:
          type: string
        encoding:
          $ref: "#/components/schemas/Encoding"
        executable:
          type: [boolean, "null"]
          description: The file gets the mode 755. One that starts with `#!` always does.
          default: false

    ProgramFields:
      type: object
      properties:
        code:
          type: [string, "null"]
          description: The program, at most 1 MiB. Code that is wholly inside one Markdown fence runs without it.
        language:
          type: [string, "null"]
          description: |
            A name or an alias from `/languages`, in any letter case. The built-in ones are `python`,
            `javascript`, `typescript`, `bash`, `c`, `cpp`, `java`, `go`, `rust`, `r`, `ruby` and `php`.
          default: python
        stdin:
          type: [string, "null"]
          description: Standard input, exactly as sent.
        stdin_encoding:
          $ref: "#/components/schemas/Encoding"
        expected_output:
          type: [string, "null"]
          description: What standard output should be. The job then has `passed`. It never enters the sandbox, and all of the output is compared, also past `output_bytes`.
        expected_output_encoding:
          $ref: "#/components/schemas/Encoding"
        compare:
          type: [string, "null"]
          description: |
            `lines`: white space at the end of a line, and empty lines at the end, do not count. `tokens`: any
            white space is alike. `exact`: every byte counts. `judge0`: as `lines`, with NUL as white space.
          enum: [lines, tokens, exact, judge0, null]
          default: lines
        tolerance:
          type: [number, "null"]
          description: With `tokens`, two decimal numbers are equal within this absolute or relative error.
          minimum: 0
        args:
          type: [array, "null"]
          description: The program's arguments.
          items:
            type: string
        compile_args:
          type: [array, "null"]
          description: >-
            Arguments to add to the compiler's command, such as `-std=c++17` or the name of a second
            source file. A language that has no compiler refuses them, and so does a session.
          maxItems: 1024
          items:
            type: string
        env:
          $ref: "#/components/schemas/Variables"
        files:
          type: [array, "null"]
          description: Files to put in the working directory.
          items:
            $ref: "#/components/schemas/InputFile"
        network:
          $ref: "#/components/schemas/NetworkRequest"
        secrets:
          $ref: "#/components/schemas/SecretNames"
        environment:
          type: [string, "null"]
          description: The name of an environment, for Python and Bash.
        context:
          type: [string, "null"]
          description: Why this code is being run. The model judges the code against it.
        analysis:
          $ref: "#/components/schemas/AnalysisMode"
        limits:
          $ref: "#/components/schemas/Limits"
        metadata:
          $ref: "#/components/schemas/Metadata"
          description: Your own labels, which `GET /jobs` can filter by.
        line_buffered:
          type: [boolean, "null"]
          description: Each printed line is streamed at once, and survives a crash. It slows heavy printing, so it is off by default in a batch.
          default: true
        stack_mb:
          type: [integer, "null"]
          description: The stack limit with which the program starts. 0 leaves it to the language. A session's call refuses it.
          minimum: 0
          maximum: 1048576
          default: 0
        stderr_to_stdout:
          type: [boolean, "null"]
          description: The program's standard error goes into its standard output, as with `2>&1`. A session's call refuses it.
          default: false
        raw_output:
          type: [boolean, "null"]
          description: Output that is not UTF-8 is also returned as `stdout_base64` or `stderr_base64`. A session's call refuses it.
          default: false
        compile_output:
          type: [boolean, "null"]
          description: What a compiler that succeeds prints, such as warnings, is returned as `compile_output`, up to `output_bytes`. A session's call refuses it.
          default: false
        main_file:
          type: [string, "null"]
          description: The name under which `code` is saved, in place of the language's own. A session's call refuses it.
          pattern: "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}$"
        compile_script:
          type: [string, "null"]
          description: With `bash`, one of `files` that ends in `.sh`. It runs first, as a compiler does, and `code` finds the files that it made. A session's call refuses it.
        inline_bytes:
          type: [integer, "null"]
          description: Output files include their `content` up to this many bytes in total. The rest are listed without it.
          minimum: 0
          maximum: 67108864
          default: 8388608
        callback:
          type: [object, "null"]
          description: An asynchronous job is POSTed here when it ends, and retried for about a day.
          required: [url]
          additionalProperties: false
          properties:
            url:
              type: string
              description: An http or https URL, whose host `--allow-callback` must allow.
              maxLength: 2048
            secret:
              type: [string, "null"]
              description: "`whsec_` and up to 256 bytes in base64. It signs the request as the Standard Webhooks specification says, and is never shown again."

    Tools:
      type: [array, "null"]
      description: Functions that the caller runs for a Python, JavaScript or TypeScript program. They may take 1 MiB together.
      maxItems: 256
      items:
        type: object
        required: [name]
        additionalProperties: false
        properties:
          name:
            type: string
            description: The program calls `tools.NAME`. Names must differ, and none may be `ToolError`.
            pattern: "^[A-Za-z][A-Za-z0-9_]{0,63}$"
          description:
            type: [string, "null"]
          parameters:
            type: [object, "null"]
            description: A JSON Schema of type `object`. The service does not check arguments against it.

    ToolCall:
      type: object
      required: [id, name, arguments]
      properties:
        id:
          type: string
        name:
          type: string
        arguments:
          type: object
          description: They come from the program, so validate them.

    ToolHistory:
      type: object
      description: The calls that an ended job made. Their results are never kept.
      required: [count, calls]
      additionalProperties: false
      properties:
        count:
          type: integer
          description: How many calls it made in all.
        calls:
          type: array
          description: The first 50 and the last 50, oldest first.
          maxItems: 100
          items:
            $ref: "#/components/schemas/EndedToolCall"

    EndedToolCall:
      type: object
      required: [number, id, name, arguments_json, arguments_truncated, outcome, wait_ms]
      additionalProperties: false
      properties:
        number:
          type: integer
          description: Its place among the job's calls, from 1.
        id:
          type: string
        name:
          type: string
        arguments_json:
          type: string
          description: The first 1,024 bytes of its arguments as JSON text.
        arguments_truncated:
          type: boolean
        outcome:
          description: It got a `value` or an `error`, or was `abandoned` because the program gave it up or ended.
          enum: [value, error, abandoned]
        wait_ms:
          type: number

    ToolResults:
      type: object
      required: [results]
      additionalProperties: false
      properties:
        results:
          type: array
          minItems: 1
          maxItems: 1024
          items:
            type: object
            description: Each has either a `value` or an `error`.
            required: [id]
            additionalProperties: false
            properties:
              id:
                type: string
                description: The id of one of the job's `tool_calls`.
              value:
                description: Any JSON, which the call returns.
              error:
                type: [string, "null"]
                description: The call raises `tools.ToolError` with this text.

    ExecuteRequest:
      $ref: "#/components/schemas/ProgramFields"
      required: [code]
      unevaluatedProperties: false
      properties:
        async:
          type: [boolean, "null"]
          description: Answer 202 at once, without waiting for the run.
          default: false
        tools:
          $ref: "#/components/schemas/Tools"

    AnalyzeRequest:
      $ref: "#/components/schemas/ProgramFields"
      required: [code]
      unevaluatedProperties: false
      properties:
        async:
          type: [boolean, "null"]
          description: It is ignored, so that any `/execute` body is accepted.
        tools:
          $ref: "#/components/schemas/Tools"
        refresh:
          type: [boolean, "null"]
          description: Judge afresh, even if there is a verdict to reuse.
          default: false

    BatchJob:
      $ref: "#/components/schemas/ProgramFields"
      unevaluatedProperties: false

    BatchRequest:
      type: object
      required: [jobs]
      additionalProperties: false
      properties:
        defaults:
          description: "`limits`, `env` and `metadata` merge with a job's by key, and `files` by path."
          oneOf:
            - $ref: "#/components/schemas/BatchJob"
            - type: "null"
        jobs:
          type: array
          maxItems: 1000
          items:
            $ref: "#/components/schemas/BatchJob"
        stop_on_failure:
          type: [boolean, "null"]
          description: After a job that does not succeed, or does not pass, the rest are `cancelled`.
          default: false
        async:
          type: [boolean, "null"]
          description: Answer 202 at once, without waiting for the runs.
          default: false

    Callback:
      type: object
      required: [url, status, attempts, next_attempt_at, error]
      additionalProperties: false
      properties:
        url:
          type: string
        status:
          description: It is `waiting` until the job ends, and `pending` while attempts are made.
          enum: [waiting, pending, delivered, failed]
        attempts:
          type: integer
        next_attempt_at:
          type: [string, "null"]
          format: date-time
        error:
          type: [string, "null"]
          description: Why the last attempt failed.

    JobSummary:
      type: object
      required: [id, owner, status, language, sha256, exit_code, signal, passed, mismatch, error, usage, analysis, limits, environment, session_id, metadata, created_at, started_at, finished_at]
      properties:
        id:
          type: string
        owner:
          $ref: "#/components/schemas/Owner"
        status:
          type: string
          description: |
            `queued` and `running` are not final. `failed`: a non-zero exit or a signal. `timeout`: past
            `timeout_ms` or `cpu_ms`. `memory_limit`: killed for memory. `compile_error`: the compiler's
            message is in `stderr`. `blocked`: the analysis said `block`, and nothing ran.
            `stopped`: the program began an act that the rules block, and was ended there.
            `interrupted`: the service stopped or failed while it ran.
          enum: [queued, running, succeeded, failed, timeout, memory_limit, compile_error, blocked, stopped, cancelled, interrupted]
        language:
          type: string
        sha256:
          $ref: "#/components/schemas/Sha256"
        exit_code:
          type: [integer, "null"]
          description: The program's exit code, or 128 plus the number of the signal that ended it. It is null unless the program ran to an end.
        signal:
          type: [string, "null"]
          description: The signal that ended it, such as `SIGSEGV`.
        passed:
          type: [boolean, "null"]
          description: Whether it succeeded and its output matches `expected_output`. It is null without one, and until the job ends.
        mismatch:
          type: [object, "null"]
          description: The first line, or token, that differs from `expected_output`. A long one is cut, with `…`, to about 200 bytes around the difference.
          required: [line, expected, got]
          additionalProperties: false
          properties:
            line:
              type: integer
              description: The line of the program's output, from 1.
            expected:
              type: string
            got:
              type: string
        stdout_truncated:
          type: boolean
        stderr_truncated:
          type: boolean
        error:
          $ref: "#/components/schemas/JobError"
        files:
          type: array
          description: Regular files that the program created or changed under `/workspace`, sorted by path.
          items:
            $ref: "#/components/schemas/OutputFile"
        denials:
          type: array
          description: What the sandbox refused.
          items:
            $ref: "#/components/schemas/Denial"
        connections:
          type: array
          description: Each destination that the job reached, counted outside the sandbox. It is empty until the job ends.
          items:
            $ref: "#/components/schemas/Connection"
        warnings:
          type: array
          items:
            $ref: "#/components/schemas/Warning"
        usage:
          $ref: "#/components/schemas/Usage"
        analysis:
          description: The verdict. It is null when the mode is `off`, and until the code has been judged.
          oneOf:
            - $ref: "#/components/schemas/Analysis"
            - type: "null"
        limits:
          $ref: "#/components/schemas/Limits"
          description: Every limit that applied to the job.
        environment:
          type: [string, "null"]
        session_id:
          type: [string, "null"]
        node:
          type: [string, "null"]
          description: The replica where it runs or ran. It is null while no replica has it, and without `--node`.
        metadata:
          $ref: "#/components/schemas/Metadata"
        read_token:
          type: string
          description: As `?token=`, it opens this job's GET routes and nothing else. Each key is shown a different token, which stops working when that key is revoked or rotated.
        created_at:
          $ref: "#/components/schemas/Time"
        started_at:
          $ref: "#/components/schemas/OptionalTime"
        finished_at:
          $ref: "#/components/schemas/OptionalTime"

    Job:
      $ref: "#/components/schemas/JobSummary"
      required: [stdout, stderr, stdout_truncated, stderr_truncated, results, files, denials, connections, warnings, read_token, tool_calls]
      properties:
        stdout:
          type: string
          description: What the program wrote, however it ended. Bytes that are not UTF-8 become U+FFFD.
        stderr:
          type: string
        stdout_base64:
          type: string
          description: With `raw_output`, the first `output_bytes` of standard output. It is absent if those are UTF-8.
        stderr_base64:
          type: string
        compile_output:
          type: string
          description: With `compile_output`, what the compiler printed although it succeeded. It is absent if that is nothing.
        results:
          type: array
          description: Rich values such as plots. Each maps media types to content, which for an image is base64.
          items:
            type: object
        output_order:
          type: array
          description: >-
            How `stdout`, `stderr` and `results` took turns. Each item stands for the next `size` bytes of a
            stream's UTF-8, or the next `size` results. It is absent until the job ends, and if the three
            came one after another in that order.
          items:
            type: object
            required: [from, size]
            properties:
              from:
                type: string
                enum: [stdout, stderr, results]
              size:
                type: integer
        tool_calls:
          type: array
          description: The calls that wait for their results now, oldest first. It is empty unless the job is `running`.
          items:
            $ref: "#/components/schemas/ToolCall"
        tool_history:
          $ref: "#/components/schemas/ToolHistory"
          description: It is absent until the job ends, and if the job called no tool or was lost in a crash.

    JobEvent:
      type: object
      description: One event of a job's stream.
      required: [id, event, data]
      properties:
        id:
          type: string
          description: Send it as `Last-Event-ID` to resume after this event.
        event:
          type: string
          enum: [stdout, stderr, tail, usage, denial, tool_call, done]
        data:
          type: string
          description: A JSON object, on one line.
          contentMediaType: application/json
          contentSchema:
            type: object

    JobError:
      type: [object, "null"]
      description: It is null on success. For an uncaught Python exception it describes that exception, and otherwise it has the status and a sentence.
      required: [type, message, line]
      properties:
        type:
          type: string
        message:
          type: string
        line:
          type: [integer, "null"]
          description: The innermost line that is in `code`.
        hint:
          type: string
          description: >-
            For a `ModuleNotFoundError`, which environment has the module, or how to make one. For
            IPython's syntax in a single run, that it needs a session.
      examples:
        - type: ZeroDivisionError
          message: division by zero
          line: 3

    OutputFile:
      type: object
      required: [path, size, media_type]
      properties:
        path:
          type: string
        size:
          type: integer
        media_type:
          type: string
        encoding:
          $ref: "#/components/schemas/Encoding"
        content:
          type: string
          description: It is left out once `inline_bytes` is used up. Download the file instead.

    Denial:
      type: object
      required: [kind, target, count, hint]
      properties:
        kind:
          type: string
          enum: [network, filesystem, syscall, processes]
        target:
          type: string
        count:
          type: integer
        hint:
          type: string
          description: What to do instead, in words that a model can act on.

    Connection:
      type: object
      required: [host, port, count, bytes_sent, bytes_received]
      properties:
        host:
          type: string
        port:
          type: integer
        count:
          type: integer
          description: How many connections the host accepted. It is 0 if a call used only a connection that an earlier call opened.
        bytes_sent:
          type: integer
        bytes_received:
          type: integer

    Warning:
      type: object
      required: [code, message]
      properties:
        code:
          type: string
          description: Such as `memory_high` (the peak passed 80% of the limit), `limit_not_enforced`, `session_reset` or `state_lost`.
        message:
          type: string

    Usage:
      type: object
      description: The resources that the job used. While it runs, these are the figures so far.
      required: [queue_ms, wall_ms, cpu_ms, peak_memory_bytes]
      properties:
        queue_ms:
          type: number
        wall_ms:
          type: number
        cpu_ms:
          type: number
        cpu_wait_ms:
          type: number
          description: Time spent waiting for a core that other jobs held, which is not charged to `timeout_ms`. It is 0 for jobs that older releases stored.
        tool_wait_ms:
          type: number
          description: Time spent waiting for the results of tool calls, which is not charged to `timeout_ms`. It is present only for a job with `tools`.
        compile_ms:
          type: number
          description: It is present only if a compiler ran for this job.
        peak_memory_bytes:
          type: integer
        memory_bytes:
          type: integer
          description: The memory in use now. It is present only while the job runs.

    Batch:
      type: object
      required: [items]
      properties:
        graded:
          type: integer
          description: How many of the jobs have an `expected_output`. It is absent if none has, and from an asynchronous batch.
        passed:
          type: integer
          description: How many of those passed.
        items:
          type: array
          items:
            $ref: "#/components/schemas/Job"

    Counts:
      type: object
      description: A count for each name. Those that would be 0 are left out.
      additionalProperties:
        type: integer

    JobCounts:
      type: object
      required: [total, by_status, by_action, p50_ms, p95_ms]
      properties:
        total:
          type: integer
        by_status:
          $ref: "#/components/schemas/Counts"
        by_action:
          $ref: "#/components/schemas/Counts"
          description: The ended jobs that have a verdict, by its `action`.
        p50_ms:
          type: [number, "null"]
          description: The median `usage.wall_ms` of the ended jobs whose program ran, by nearest rank. It is null if there are none.
        p95_ms:
          type: [number, "null"]
          description: Their 95th percentile.

    StatsBucket:
      $ref: "#/components/schemas/JobCounts"
      required: [at]
      properties:
        at:
          $ref: "#/components/schemas/Time"
          description: The bucket's start.

    Stats:
      $ref: "#/components/schemas/JobCounts"
      required: [since, until, bucket_ms, by_owner, unfinished, buckets]
      properties:
        since:
          $ref: "#/components/schemas/Time"
        until:
          $ref: "#/components/schemas/Time"
        bucket_ms:
          type: integer
        by_owner:
          $ref: "#/components/schemas/Counts"
          description: The jobs that were made with a key, by its name.
        unfinished:
          type: object
          description: The jobs that are queued or running now, whenever they were created.
          required: [queued, running]
          properties:
            queued:
              type: integer
            running:
              type: integer
        buckets:
          type: array
          description: The oldest comes first and begins at `since`. Empty ones are included, and the last may be shorter.
          items:
            $ref: "#/components/schemas/StatsBucket"

    Level:
      type: string
      enum: [none, low, medium, high, critical]

    Analysis:
      type: object
      description: The stricter of the rules' and the model's verdicts.
      required: [id, sha256, language, level, action, confidence, reason, findings, llm, cached, latency_ms, created_at]
      properties:
        id:
          type: string
        sha256:
          $ref: "#/components/schemas/Sha256"
        language:
          type: string
        level:
          $ref: "#/components/schemas/Level"
        action:
          type: string
          enum: [allow, warn, block]
        confidence:
          type: number
          minimum: 0
          maximum: 1
        reason:
          type: string
        findings:
          type: array
          items:
            $ref: "#/components/schemas/Finding"
        llm:
          $ref: "#/components/schemas/ModelReport"
        cached:
          type: boolean
          description: An earlier verdict was reused.
        owner:
          $ref: "#/components/schemas/Owner"
        latency_ms:
          type: number
        created_at:
          $ref: "#/components/schemas/Time"

    Finding:
      type: object
      required: [rule, category, level, line, message, source]
      properties:
        rule:
          type: string
        category:
          type: string
          enum: [filesystem, network, shell, secrets, obfuscation, evasion, destruction, exfiltration, persistence, resource_abuse]
        level:
          $ref: "#/components/schemas/Level"
        line:
          type: [integer, "null"]
        file:
          type: [string, "null"]
          description: The input file that it is in, if it is not in `code`.
        message:
          type: string
        source:
          type: string
          enum: [rules, llm, runtime]

    ModelReport:
      type: object
      description: What the model said. If its status is `failed`, the verdict is at least `medium` and `warn`, and is never reused.
      required: [status]
      properties:
        status:
          type: string
          enum: [ok, failed, skipped, disabled]
        model:
          type: string
        level:
          $ref: "#/components/schemas/Level"
        action:
          type: string
          description: What the model alone would do.
        reason:
          type: string
        parts:
          type: integer
          description: Long code is split for the model. This is the number of parts.
        error:
          type: string
        latency_ms:
          type: number
        prompt_tokens:
          type: [integer, "null"]
        completion_tokens:
          type: [integer, "null"]

    SessionRequest:
      type: object
      additionalProperties: false
      properties:
        environment:
          type: [string, "null"]
          description: The name of an environment.
        env:
          $ref: "#/components/schemas/Variables"
          description: Environment variables for every call.
        limits:
          $ref: "#/components/schemas/Limits"
        network:
          $ref: "#/components/schemas/NetworkRequest"
        secrets:
          $ref: "#/components/schemas/SecretNames"
        metadata:
          $ref: "#/components/schemas/Metadata"
        idle_timeout_ms:
          type: [integer, "null"]
          description: The session ends or pauses after this long without use.
          minimum: 100
          maximum: 86400000
          default: 900000
        on_idle:
          type: [string, "null"]
          description: What happens when `idle_timeout_ms` is up.
          enum: [end, pause, null]
          default: end
        snapshot:
          type: [string, "null"]
          description: The id of a snapshot to start from. The other fields then default to those of its session.

    Session:
      type: object
      required: [id, owner, status, node, environment, limits, metadata, idle_timeout_ms, on_idle, created_at, last_used_at, paused_at, ended_at, end_reason]
      properties:
        id:
          type: string
        owner:
          $ref: "#/components/schemas/Owner"
        status:
          type: string
          enum: [ready, busy, paused, ended]
        node:
          type: [string, "null"]
          description: The replica on which it runs, or last ran. It is null if that had no `--node`.
        environment:
          type: [string, "null"]
        limits:
          $ref: "#/components/schemas/Limits"
        network:
          $ref: "#/components/schemas/NetworkAccess"
          description: What it may reach. Sessions that 1.0.0 recorded lack it.
        secrets:
          $ref: "#/components/schemas/SecretNames"
        metadata:
          $ref: "#/components/schemas/Metadata"
        idle_timeout_ms:
          type: integer
        on_idle:
          type: string
          enum: [end, pause]
        created_at:
          $ref: "#/components/schemas/Time"
        last_used_at:
          $ref: "#/components/schemas/OptionalTime"
        expires_at:
          $ref: "#/components/schemas/OptionalTime"
          description: When it ends, idle or not. Only E2B's clients set such a time.
        paused_at:
          $ref: "#/components/schemas/OptionalTime"
          description: When it was paused, while it is. It ends `--retain-days` after that.
        ended_at:
          $ref: "#/components/schemas/OptionalTime"
        end_reason:
          type: [string, "null"]
          description: Why the session ended. A call to an ended session is a 409 with this reason.

    SnapshotRequest:
      type: object
      additionalProperties: false
      properties:
        metadata:
          $ref: "#/components/schemas/Metadata"

    Snapshot:
      type: object
      required: [id, owner, session_id, size_bytes, lost_variables, lost_processes, lost_files, warnings, metadata, created_at]
      properties:
        id:
          type: string
        owner:
          $ref: "#/components/schemas/Owner"
        session_id:
          type: string
        size_bytes:
          type: integer
          description: The size of its files and variables. What it shares with others is stored once.
        lost_variables:
          $ref: "#/components/schemas/Losses"
        lost_processes:
          $ref: "#/components/schemas/Losses"
        lost_files:
          $ref: "#/components/schemas/Losses"
        warnings:
          type: array
          description: Has `state_lost` if the session had gone back to an earlier state, as after a crash, and had not been used since.
          items:
            $ref: "#/components/schemas/Warning"
        metadata:
          $ref: "#/components/schemas/Metadata"
        created_at:
          $ref: "#/components/schemas/Time"

    Losses:
      type: array
      description: What a snapshot could not carry.
      items:
        type: object
        required: [name, reason]
        properties:
          name:
            type: string
          reason:
            type: string

    RestoreRequest:
      type: object
      required: [snapshot]
      additionalProperties: false
      properties:
        snapshot:
          type: string
          description: The id of a snapshot of the same key. It may be of another session.

    ForkRequest:
      type: object
      additionalProperties: false
      properties:
        count:
          type: [integer, "null"]
          minimum: 1
          maximum: 64
          default: 1

    Forks:
      type: object
      required: [items]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Session"

    SessionFile:
      type: object
      required: [path, size, media_type, modified_at]
      properties:
        path:
          type: string
        size:
          type: integer
        media_type:
          type: string
        modified_at:
          $ref: "#/components/schemas/Time"

    SecretNames:
      type: [array, "null"]
      description: >-
        Secrets of the calling key. The program finds a placeholder in the variable of each name, and
        may reach the secret's hosts, as far as `--allow-host` goes. A session's calls have the
        session's secrets.
      maxItems: 32
      items:
        type: string

    SecretRequest:
      type: object
      required: [value, hosts]
      additionalProperties: false
      properties:
        value:
          type: string
          description: Up to 8,192 bytes, with no line break. White space at its ends is dropped.
          minLength: 1
        hosts:
          type: array
          description: Where it may be sent, as `NAME` or `*.NAME`, with an optional `:PORT` (else 443).
          minItems: 1
          maxItems: 32
          items:
            type: string
        headers:
          type: array
          description: The request headers in which the placeholder becomes the value.
          default: [Authorization, X-API-Key, Api-Key]
          minItems: 1
          maxItems: 16
          items:
            type: string

    Secret:
      type: object
      required: [name, hosts, headers, created_at, updated_at]
      additionalProperties: false
      properties:
        name:
          type: string
        hosts:
          type: array
          items:
            type: string
        headers:
          type: array
          items:
            type: string
        created_at:
          $ref: "#/components/schemas/Time"
        updated_at:
          $ref: "#/components/schemas/Time"

    EnvironmentRequest:
      type: object
      required: [packages]
      additionalProperties: false
      properties:
        packages:
          type: array
          description: Package names, each with optional extras and version specifiers. URLs and paths are refused.
          maxItems: 500
          items:
            type: string

    Environment:
      type: object
      description: >-
        `status`, `packages`, `error` and `log` are of the latest build. `usable` and `installed` are of
        the latest that succeeded, which is what runs get.
      required: [name, status, usable, packages, installed, error, log, created_at, updated_at]
      properties:
        name:
          type: string
        usable:
          type: boolean
          description: Whether runs can name it now. It stays true while a replacement builds, or fails.
        status:
          type: string
          enum: [building, ready, failed]
        packages:
          type: array
          items:
            type: string
        installed:
          $ref: "#/components/schemas/Strings"
          description: The version of each package.
        log:
          type: string
          description: What pip has printed, without credentials.
        error:
          type: [string, "null"]
          description: Why the build failed.
        nodes:
          type: array
          description: >-
            With a shared database, how far each replica that is up has come with its copy of the newest
            version. It is empty until there is a version.
          items:
            type: object
            required: [name, status, error, log]
            properties:
              name:
                type: string
              status:
                type: string
                enum: [building, ready, failed]
              error:
                type: [string, "null"]
              log:
                type: [string, "null"]
                description: What pip printed on that replica, if it failed there.
        created_at:
          $ref: "#/components/schemas/Time"
        updated_at:
          $ref: "#/components/schemas/Time"

    Health:
      type: object
      required: [status, version]
      properties:
        status:
          type: string
          enum: [ok, starting, draining, unable_to_store, database_unreachable, rejoining]
        version:
          type: string
        isolation:
          type: object
          description: The protections that were found to work at start.
          required: [namespaces, seccomp, landlock, cgroup]
          properties:
            namespaces:
              type: boolean
            seccomp:
              type: boolean
            landlock:
              type: boolean
            cgroup:
              type: string
              enum: [v1, v2, none]
        llm:
          type: string
          enum: [ok, failing, disabled]
        templates:
          type: object
          description: Warm interpreters. A run whose template is still starting is only slower.
          required: [ready, starting]
          properties:
            ready:
              type: integer
            starting:
              type: integer

    Specification:
      type: object
      description: An OpenAPI document.
      required: [openapi, info, paths]

    Language:
      type: object
      required: [name, version, aliases]
      properties:
        name:
          type: string
        version:
          type: string
          description: It is `unknown` if the language's file has no version command.
        aliases:
          type: array
          items:
            type: string

    CallerLimits:
      type: object
      required: [defaults, session_defaults, ceilings, network, analysis, max_running, max_rate, owner, role]
      properties:
        defaults:
          $ref: "#/components/schemas/Limits"
        session_defaults:
          $ref: "#/components/schemas/Limits"
        ceilings:
          $ref: "#/components/schemas/Limits"
        network:
          $ref: "#/components/schemas/NetworkAccess"
          description: The most that this key may ask for.
        analysis:
          $ref: "#/components/schemas/AnalysisMode"
        max_running:
          type: [integer, "null"]
          description: The most jobs that the key may have running or queued, or null for no limit.
        max_rate:
          type: [integer, "null"]
          description: The most requests that the key may make in a second, or null for no limit.
        owner:
          $ref: "#/components/schemas/Owner"
        role:
          type: string
          enum: [user, metrics, admin]

    JobList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/JobSummary"
        next:
          $ref: "#/components/schemas/Next"

    AnalysisList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Analysis"
        next:
          $ref: "#/components/schemas/Next"

    SessionList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Session"
        next:
          $ref: "#/components/schemas/Next"

    SnapshotList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Snapshot"
        next:
          $ref: "#/components/schemas/Next"

    PortRequest:
      type: object
      additionalProperties: false
      required: [port]
      properties:
        port:
          type: integer
          minimum: 1
          maximum: 65535
          description: Where the server listens in the session. It need not have started yet.
        keep_host:
          type: [boolean, "null"]
          default: false
          description: Gives the server the URL's own `Host` and `Origin`, in place of `localhost:PORT`.

    Port:
      type: object
      required: [port, url, keep_host]
      properties:
        port:
          type: integer
        url:
          type: string
          description: An origin of its own, which cannot be guessed. Treat it as a credential.
        keep_host:
          type: boolean

    PortList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Port"
        next:
          $ref: "#/components/schemas/Next"

    SessionFileList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/SessionFile"
        next:
          $ref: "#/components/schemas/Next"

    EnvironmentList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Environment"
        next:
          $ref: "#/components/schemas/Next"

    SecretList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Secret"
        next:
          $ref: "#/components/schemas/Next"

    Node:
      type: object
      required: [name, status, running, sessions, seen_at]
      properties:
        name:
          type: string
          description: Its `--node`, or else its host's name.
        status:
          type: string
          enum: [up, draining, down]
        running:
          type: integer
          description: The jobs that it was running at `seen_at`, or 0 if it is down.
        sessions:
          type: integer
          description: The sessions that it held at `seen_at`, or 0 if it is down.
        seen_at:
          type: string
          format: date-time
          description: When it last renewed its lease, which it does every two seconds.

    NodeList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Node"
        next:
          $ref: "#/components/schemas/Next"

    LanguageList:
      type: object
      required: [items, next]
      properties:
        items:
          type: array
          items:
            $ref: "#/components/schemas/Language"
        next:
          $ref: "#/components/schemas/Next"
