apiVersion: v1
kind: Service
metadata:
  name: cordon
spec:
  # Headless, so that each replica has a name of its own: cordon-0.cordon, and so on.
  clusterIP: None
  # A draining replica still answers for its jobs.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: cordon
  ports:
    - name: http
      port: 8787
      targetPort: http
