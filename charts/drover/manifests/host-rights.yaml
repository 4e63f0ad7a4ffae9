# RBAC cannot say "only its own"; policies.yaml narrows these rights, and must be in place whenever they are.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-agent}
rules:
  - apiGroups: [drover.dev]
    resources: [hosts]
    verbs: [get, list, watch]
  - apiGroups: [drover.dev]
    resources: [hosts/status]
    verbs: [patch]
  # For the kubelet's first certificate.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drover-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:drover-hosts'}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-agent, namespace: drover-hosts}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  # For its log. Not patch, whose answers and tests would tell of a Secret's content.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-agent, namespace: drover-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:drover-hosts'}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-join}
rules:
  - apiGroups: [drover.dev]
    resources: [joinrequests]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drover-join}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-join}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:d8-cloud-instance-manager'}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-join, namespace: drover-hosts}
rules:
  # The script downloads the agent.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-join, namespace: drover-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-join}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:d8-cloud-instance-manager'}
