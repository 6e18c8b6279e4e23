apiVersion: v1
kind: Service
metadata:
  name: cordon
spec:
  selector:
    app.kubernetes.io/name: cordon
  ports:
    - name: http
      port: 8787
      targetPort: http
