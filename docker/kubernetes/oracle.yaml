# A language model as the oracle. Set its name, its address and the most that it may use.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: askwise-oracle
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: oracle }
  template:
    metadata:
      labels: { app.kubernetes.io/name: askwise, app.kubernetes.io/component: oracle }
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
        - name: oracle
          image: registry.example.com/askwise:0.3.0
          args: [oracle, llm, --http, "0.0.0.0:8002"]
          ports: [{ name: http, containerPort: 8002 }]
          envFrom: [{ configMapRef: { name: askwise } }]
          env:
            - name: ASKWISE_KAFKA__SASL_PLAIN_USERNAME
              valueFrom: { secretKeyRef: { name: askwise-oracle, key: username } }
            - name: ASKWISE_LLM__KEY
              valueFrom: { secretKeyRef: { name: askwise-oracle, key: token } }
            - { name: ASKWISE_LLM__MODEL, value: your-model }
            - { name: ASKWISE_LLM__URL, value: "https://llm.example.com/v1" }
            - { name: ASKWISE_LLM__MAX_TOKENS, value: "1000000" }
          startupProbe:
            httpGet: { path: /metrics, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /metrics, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /metrics, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /etc/askwise, readOnly: true }
            - { name: home, mountPath: /var/lib/askwise }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: askwise-oracle } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
        - { name: home, emptyDir: { sizeLimit: 2Gi } }
