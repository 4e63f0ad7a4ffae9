apiVersion: v1
kind: ServiceAccount
metadata: {name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: drover-controller}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods, persistentvolumes, namespaces]
    verbs: [list, watch]
  # Their pods take room on every new machine.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  # To count the kubelets' evictions.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # For drain.surge, a drain that is forced, and a fence.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kube-apiserver-client-kubelet, kubernetes.io/kubelet-serving]
    verbs: [approve]
  # To tell the deletion of the kind from the deletion of a host.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [staticinstances.deckhouse.io]
    verbs: [list, watch]
  - apiGroups: [deckhouse.io]
    resources:
      - nodegroups
      - staticinstances
      - sshcredentials
      - nodeusers
      - nodegroupconfigurations
      - awsinstanceclasses
      - openstackinstanceclasses
    verbs: [get, list, watch]
  - apiGroups: [deckhouse.io]
    resources:
      - nodegroups/status
      - staticinstances/status
      - sshcredentials/status
      - nodeusers/status
      - nodegroupconfigurations/status
      - awsinstanceclasses/status
      - openstackinstanceclasses/status
      - instances/status
    verbs: [patch]
  - apiGroups: [deckhouse.io]
    resources: [instances]
    verbs: [get, list, watch, create, delete]
  # For the finalizer.
  - apiGroups: [deckhouse.io]
    resources: [staticinstances]
    verbs: [patch]
  - apiGroups: [drover.dev]
    resources: [fleetconfigs]
    verbs: [get, list, watch, create]
  - apiGroups: [drover.dev]
    resources: [nodepolicies, cloudproviders, externalinstanceclasses]
    verbs: [get, list, watch]
  - apiGroups: [drover.dev]
    resources: [hosts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [drover.dev]
    resources: [gates]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [drover.dev]
    resources: [operations]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [drover.dev]
    resources: [joinrequests]
    verbs: [get, list, watch, delete]
  - apiGroups: [drover.dev]
    resources:
      - fleetconfigs/status
      - nodepolicies/status
      - operations/status
      - joinrequests/status
      - cloudproviders/status
      - externalinstanceclasses/status
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drover-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: default}
rules:
  # Events about cluster-scoped objects live here.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: kube-public}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-info]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: kube-public}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config, kubelet-config, coredns, auto-repair-configmap]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kube-dns, coredns]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: drover-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drover-controller]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt, pinned-version]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: drover-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: drover-hosts}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  # Without escalate, its Roles hold only what it has itself. Without bind, the API server would search every agent's
  # RoleBinding to prove that for each new one, which takes seconds in a large cluster.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [get, list, watch, create, patch, delete, bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: drover-hosts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: d8-cloud-instance-manager}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [configuration-checksums]
    verbs: [update]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: d8-cloud-instance-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drover-controller, namespace: kube-node-lease}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drover-controller, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drover-controller}
subjects:
  - {kind: ServiceAccount, name: drover-controller, namespace: drover-system}
