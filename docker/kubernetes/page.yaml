# The annotation page. One server answers for a stream, and a second would only stand by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: askwise-page
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: page }
  template:
    metadata:
      labels: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: page }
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
        - name: page
          image: registry.example.com/askwise:0.3.0
          args: [oracle, web, --http, "0.0.0.0:8001"]
          ports: [{ name: http, containerPort: 8001 }]
          envFrom: [{ configMapRef: { name: askwise } }]
          env:
            - name: ASKWISE_KAFKA__SASL_PLAIN_USERNAME
              valueFrom: { secretKeyRef: { name: askwise-page, key: username } }
            - name: ASKWISE_WEB_TOKEN
              valueFrom: { secretKeyRef: { name: askwise-page, key: token } }
          startupProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            limits: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /etc/askwise, readOnly: true }
            - { name: home, mountPath: /var/lib/askwise }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: askwise-page } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
        - { name: home, emptyDir: { sizeLimit: 2Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: askwise-page
spec:
  selector: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: page }
  ports: [{ name: http, port: 8001, targetPort: http }]
