# The exporter on every x86-64 Linux node, for Kubernetes 1.30 or later. docs/install.md describes it.
apiVersion: v1
kind: Namespace
metadata:
  name: gputrace
  labels:
    # The stricter levels forbid hostPID and the capabilities below.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputrace-exporter
  namespace: gputrace
  labels:
    app.kubernetes.io/name: gputrace-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gputrace-exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gputrace-exporter
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9839"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
        - { key: amd.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: exporter
          # Replace this with the name under which you pushed the image.
          image: localhost/gputrace:0.1.0
          args: [export, --listen, "0.0.0.0:9839"]
          ports:
            - { name: metrics, containerPort: 9839 }
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            initialDelaySeconds: 30
            timeoutSeconds: 10
          # No CPU limit: a throttled reader loses events.
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            # The runtimes' default profile lets a container look only into processes of the same profile.
            appArmorProfile: { type: Unconfined }
            capabilities:
              drop: [ALL]
              # docs/security.md says what each is for. Add SYS_ADMIN for kernels before 6.10.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYS_NICE]
