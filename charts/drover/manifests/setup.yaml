# Does what manifests cannot, where Helm or a GitOps tool applies them. The controller has none of these rights.
apiVersion: v1
kind: ServiceAccount
metadata: {name: drover-setup, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-setup}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [drover-agent-audiences]
    verbs: [patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [drover-agent, drover-join]
    verbs: [get, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [drover-agent, drover-join]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drover-setup}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-setup}
subjects:
  - {kind: ServiceAccount, name: drover-setup, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-setup, namespace: drover-hosts}
rules:
  # The agent's program.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [drover-agent, drover-join]
    verbs: [get, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [drover-agent, drover-join]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-setup, namespace: drover-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-setup}
subjects:
  - {kind: ServiceAccount, name: drover-setup, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-setup, namespace: drover-system}
rules:
  # The pinned version.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
  # To learn the API server's audiences, from an account that has no rights.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [default]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-setup, namespace: drover-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-setup}
subjects:
  - {kind: ServiceAccount, name: drover-setup, namespace: drover-system}
---
apiVersion: batch/v1
kind: Job
metadata: {name: drover-setup, namespace: drover-system}
spec:
  template:
    metadata:
      # A drain must not evict it, and its node may be the only one, and cordoned.
      labels: {app.kubernetes.io/name: drover-setup, cluster.x-k8s.io/drain: skip}
    spec:
      serviceAccountName: drover-setup
      restartPolicy: Never
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: drover
          image: ''
          command: [drover, install, --finish]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
