apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cordon
spec:
  maxUnavailable: 1
  # While the database is away no pod is ready, which must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: cordon
