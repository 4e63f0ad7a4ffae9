# Runs before `helm uninstall`: stops the controller and the installers, unbinds the agents, and takes drover's marks off.
apiVersion: v1
kind: ServiceAccount
metadata: {name: drover-teardown, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-teardown}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [drover-controller]
    verbs: [delete]
  - apiGroups: [""]
    # Pods that a drain took from their ReplicaSets are given back.
    resources: [nodes, pods]
    verbs: [list, patch]
  - apiGroups: [deckhouse.io]
    resources: [staticinstances]
    verbs: [list, patch]
  - apiGroups: ["", rbac.authorization.k8s.io, admissionregistration.k8s.io]
    resources: [namespaces, clusterrolebindings, validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [drover-installer]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drover-teardown}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-teardown}
subjects:
  - {kind: ServiceAccount, name: drover-teardown, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-teardown, namespace: drover-system}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [drover-controller]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-teardown, namespace: drover-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-teardown}
subjects:
  - {kind: ServiceAccount, name: drover-teardown, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-teardown, namespace: drover-hosts}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-teardown, namespace: drover-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-teardown}
subjects:
  - {kind: ServiceAccount, name: drover-teardown, namespace: drover-system}
---
apiVersion: batch/v1
kind: Job
metadata: {name: drover-teardown, namespace: drover-system}
spec:
  template:
    metadata:
      # A drain must not evict it, and its node may be the only one, and cordoned.
      labels: {app.kubernetes.io/name: drover-teardown, cluster.x-k8s.io/drain: skip}
    spec:
      serviceAccountName: drover-teardown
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
          command: [drover, chart-hook, pre-delete]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
