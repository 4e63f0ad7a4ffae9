# Some clusters, such as GKE's, admit this priority class outside kube-system only where a quota names it.
apiVersion: v1
kind: ResourceQuota
metadata: {name: drover-controller, namespace: drover-system}
spec:
  hard: {pods: '100'}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
---
apiVersion: v1
kind: Service
metadata:
  name: drover-controller
  namespace: drover-system
  labels: {app.kubernetes.io/name: drover-controller}
spec:
  # Only the leader knows the fleet, so each pod must be scraped.
  clusterIP: None
  selector: {app.kubernetes.io/name: drover-controller}
  ports: [{name: metrics, port: 8080, targetPort: metrics, protocol: TCP}]
---
# The leader may evict itself, and another replica is left to finish the drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: drover-controller, namespace: drover-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: drover-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: drover-controller
  namespace: drover-system
  labels: {app.kubernetes.io/name: drover-controller}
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
        - {key: CriticalAddonsOnly, operator: Exists}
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
          image: ''
          command: [drover, controller, --metrics-addr, '[::]:8080']
          ports: [{name: metrics, containerPort: 8080, protocol: TCP}]
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            # The leader answers between two plans.
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            # A drain of both replicas' node waits for this.
            periodSeconds: 2
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
