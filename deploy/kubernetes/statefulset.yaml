# kubectl create secret generic cordon --from-literal=CORDON_API_KEY=...
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cordon
spec:
  # More than one needs a proxy that routes by id, such as deploy/haproxy.cfg.
  replicas: 1
  serviceName: cordon
  selector:
    matchLabels:
      app.kubernetes.io/name: cordon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cordon
    spec:
      hostUsers: false
      automountServiceAccountToken: false
      # Service links would set variables such as CORDON_PORT, which read as Cordon's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: cordon
          image: cordon:1.0.0 # built from deploy/Dockerfile, in your registry
          envFrom:
            - secretRef:
                name: cordon
          env:
            - name: CORDON_NODE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: http
              containerPort: 8787
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
          # This does not use /health, because a restart does not mend a full disk.
          livenessProbe:
            tcpSocket:
              port: http
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
            limits:
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            # The defaults forbid the namespaces and mounts that a sandbox is made of.
            procMount: Unmasked
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: data
              mountPath: /var/lib/cordon
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
