# A rule for prometheus-adapter, which gives deploy/kubernetes/autoscaler.yaml the queue's depth.
externalRules:
  - seriesQuery: cordon_shared_queue_jobs{namespace!=""}
    resources:
      overrides:
        namespace: {resource: namespace}
    # Every replica reports the whole queue, so a sum would count each job many times.
    metricsQuery: max(<<.Series>>{<<.LabelMatchers>>})
