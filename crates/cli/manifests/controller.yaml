apiVersion: apps/v1
kind: Deployment
metadata: {name: drover-controller, namespace: drover-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: drover-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: drover-controller}
    spec:
      serviceAccountName: drover-controller
      priorityClassName: system-cluster-critical
      # A new cluster has no other nodes until the controller joins them.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference:
                matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: drover-controller}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          # `drover install --image` sets it.
          image: ''
          command: [drover, controller, --metrics-addr, '[::]:8080']
          ports: [{name: metrics, containerPort: 8080, protocol: TCP}]
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            # The leader answers between two plans.
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
