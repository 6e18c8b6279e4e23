# promtool test rules alerts_test.yml. In each test, replica a is in trouble and b is not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - series: up{job="cordon",instance="a"}
        values: 0x30
      - series: up{job="cordon",instance="b"}
        values: 1x30
    alert_rule_test:
      - alertname: CordonDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical, job: cordon}
            exp_annotations:
              summary: The replica does not answer, or refuses the metrics key.

  - interval: 1m
    input_series:
      - series: cordon_jobs_unstored{instance="a"}
        values: 3x30
      - series: cordon_jobs_unstored{instance="b"}
        values: 0x30
    alert_rule_test:
      - alertname: CordonCannotStore
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Ended jobs cannot be stored. Check the data directory's disk.

  - interval: 1m
    input_series:
      - series: cordon_http_requests_total{instance="a",status="5xx"}
        values: 0+5x30
      - series: cordon_http_requests_total{instance="b",status="5xx"}
        values: 0+1x30
      - series: cordon_http_requests_total{instance="a",status="2xx"}
        values: 0+100x30
      - series: cordon_http_requests_total{instance="b",status="2xx"}
        values: 0+1000x30
    alert_rule_test:
      - alertname: CordonServerErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Over 1% of requests end in a 5xx. The log's error lines give the cause.

  - interval: 1m
    input_series:
      - series: cordon_submissions_refused_total{instance="a",code="busy"}
        values: 0+5x30
      - series: cordon_submissions_refused_total{instance="b",code="busy"}
        values: 7x30
    alert_rule_test:
      - alertname: CordonTurningWorkAway
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Jobs get 429. Add a replica, or raise --queue or the key's quota.

  - interval: 1m
    input_series:
      - series: cordon_budget_used_bytes{instance="a",budget="memory"}
        values: 95x30
      - series: cordon_budget_used_bytes{instance="b",budget="memory"}
        values: 50x30
      - series: cordon_budget_capacity_bytes{instance="a",budget="memory"}
        values: 100x30
      - series: cordon_budget_capacity_bytes{instance="b",budget="memory"}
        values: 100x30
    alert_rule_test:
      - alertname: CordonMemoryBudgetFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Sandboxes hold over 90% of --memory-budget-mb, so new ones may wait.

  - interval: 1m
    input_series:
      - series: cordon_llm_failures_total{instance="a",cause="timeout"}
        values: 0+5x30
      - series: cordon_llm_failures_total{instance="b",cause="timeout"}
        values: 0+1x30
      - series: cordon_llm_duration_seconds_count{instance="a"}
        values: 0+10x30
      - series: cordon_llm_duration_seconds_count{instance="b"}
        values: 0+100x30
    alert_rule_test:
      - alertname: CordonModelFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The model fails over 10% of analyses. cordon doctor says why.

  - interval: 1m
    input_series:
      - series: cordon_lease_held{instance="a"}
        values: 0x30
      - series: cordon_lease_held{instance="b"}
        values: 1x30
    alert_rule_test:
      - alertname: CordonNoLease
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: The replica cannot reach the database, and starts nothing. cordon doctor says why.

  - interval: 1m
    input_series:
      - series: cordon_environment_copies_failed{instance="a"}
        values: 1x30
      - series: cordon_environment_copies_failed{instance="b"}
        values: 0x30
    alert_rule_test:
      - alertname: CordonEnvironmentFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The replica cannot build an environment. GET /environments has its log.

  - interval: 1m
    input_series:
      - series: cordon_forwarded_requests_total{instance="a",result="failed"}
        values: 0+5x30
      - series: cordon_forwarded_requests_total{instance="b",result="failed"}
        values: 7x30
    alert_rule_test:
      - alertname: CordonCannotForward
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Other replicas do not answer this one. cordon doctor tries each.

  - interval: 1m
    input_series:
      - series: cordon_shared_queue_jobs{job="a",instance="1"}
        values: 150x30
      - series: cordon_shared_queue_jobs{job="b",instance="2"}
        values: 60x30
      - series: cordon_shared_queue_jobs{job="b",instance="3"}
        values: 60x30
    alert_rule_test:
      - alertname: CordonQueueBacklog
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations:
              summary: The shared queue stays long. Add replicas, or look for an environment that none has.
