groups:
  - name: cordon
    rules:
      - alert: CordonDown
        expr: up{job="cordon"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The replica does not answer, or refuses the metrics key.

      - alert: CordonCannotStore
        expr: cordon_jobs_unstored > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Ended jobs cannot be stored. Check the data directory's disk.

      - alert: CordonServerErrors
        expr: >-
          sum by (instance) (rate(cordon_http_requests_total{status="5xx"}[5m]))
            / sum by (instance) (rate(cordon_http_requests_total[5m])) > 0.01
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Over 1% of requests end in a 5xx. The log's error lines give the cause.

      - alert: CordonTurningWorkAway
        expr: sum by (instance) (rate(cordon_submissions_refused_total{code="busy"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Jobs get 429. Add a replica, or raise --queue or the key's quota.

      - alert: CordonMemoryBudgetFull
        expr: >-
          max by (instance) (
            cordon_budget_used_bytes{budget="memory"} / cordon_budget_capacity_bytes
          ) > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Sandboxes hold over 90% of --memory-budget-mb, so new ones may wait.

      - alert: CordonModelFailing
        expr: >-
          sum by (instance) (rate(cordon_llm_failures_total[5m]))
            / sum by (instance) (rate(cordon_llm_duration_seconds_count[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The model fails over 10% of analyses. cordon doctor says why.

      - alert: CordonNoLease
        expr: cordon_lease_held == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The replica cannot reach the database, and starts nothing. cordon doctor says why.

      - alert: CordonEnvironmentFailing
        expr: cordon_environment_copies_failed > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The replica cannot build an environment. GET /environments has its log.

      - alert: CordonCannotForward
        expr: sum by (instance) (rate(cordon_forwarded_requests_total{result="failed"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Other replicas do not answer this one. cordon doctor tries each.

      - alert: CordonQueueBacklog
        expr: max by (job) (cordon_shared_queue_jobs) > 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The shared queue stays long. Add replicas, or look for an environment that none has.
