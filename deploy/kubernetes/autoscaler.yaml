# The CPU target needs metrics-server. The queue's depth needs Prometheus to scrape the pods, and an
# adapter that serves it as an external metric: see deploy/prometheus/adapter.yml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: cordon
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: cordon
  minReplicas: 2
  # Each replica holds connections to the database, so check its max_connections before raising this.
  maxReplicas: 6
  metrics:
    # One replica for every 20 jobs that wait in the shared queue.
    - type: External
      external:
        metric:
          name: cordon_shared_queue_jobs
        target:
          type: AverageValue
          averageValue: "20"
    # Synchronous runs and sessions never enter that queue.
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
  behavior:
    # Removing a replica pauses its sessions, so it is done slowly.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - type: Pods
          value: 1
          periodSeconds: 120
