# A StatefulSet, so that each worker keeps its snapshot and restarts quickly.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: askwise-worker
spec:
  replicas: 2
  serviceName: askwise
  podManagementPolicy: Parallel
  # A snapshot is only a cache, and one that is left behind would keep erased texts.
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
  volumeClaimTemplates:
    - metadata: { name: home }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 5Gi } }
  selector:
    matchLabels: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their ASKWISE_* variables would mix with the settings
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: registry.example.com/askwise:0.3.0
          args: [serve, --http, "0.0.0.0:8000"]
          ports: [{ name: http, containerPort: 8000 }]
          envFrom: [{ configMapRef: { name: askwise } }]
          env:
            - name: ASKWISE_KAFKA__SASL_PLAIN_USERNAME
              valueFrom: { secretKeyRef: { name: askwise-worker, key: username } }
            - name: ASKWISE_HTTP_TOKEN
              valueFrom: { secretKeyRef: { name: askwise-worker, key: token } }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /etc/askwise, readOnly: true }
            - { name: home, mountPath: /var/lib/askwise }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: askwise-worker } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: askwise
spec:
  clusterIP: None # its name gives each worker's address, as ../prometheus/prometheus.yml expects
  selector: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: worker }
  ports: [{ name: http, port: 8000, targetPort: http }]
