# Replicas on a PostgreSQL database, which you provide. See docs/replicas.md.
#
#   kubectl create secret generic cordon --from-literal=CORDON_API_KEY=... \
#     --from-literal=CORDON_SEAL_KEY=... --from-literal=CORDON_DATABASE_URL=postgresql://...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cordon
spec:
  # autoscaler.yaml sets the number of replicas.
  strategy:
    # A new pod is ready before an old one drains, so that its sessions have somewhere to resume.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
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
      # This covers the preStop wait and CORDON_DRAIN_MS, with time left to store what has ended.
      terminationGracePeriodSeconds: 100
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: cordon
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: cordon
          image: cordon:2.0.0 # built from deploy/Dockerfile, in your registry
          envFrom:
            - secretRef:
                name: cordon
          env:
            # It is named here so that a pod without it fails, and does not serve by itself.
            - name: CORDON_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: cordon
                  key: CORDON_DATABASE_URL
            - name: CORDON_NODE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # With IPv6, use http://[$(POD_IP)]:8787, and set CORDON_LISTEN to [::]:8787.
            - name: CORDON_ADVERTISE
              value: http://$(POD_IP):8787
            - name: CORDON_DRAIN_MS
              value: "60000"
          ports:
            - name: http
              containerPort: 8787
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
          # These two do not use /health, because a restart mends neither an absent database nor a
          # full disk. The port opens once the database is migrated, which is given an hour.
          startupProbe:
            tcpSocket:
              port: http
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            tcpSocket:
              port: http
          # The Service stops sending requests to the pod before it begins to refuse them.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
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
        # It holds only what a replica can make again, such as its copies of the environments.
        - name: data
          emptyDir:
            sizeLimit: 20Gi
