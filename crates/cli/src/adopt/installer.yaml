apiVersion: v1
kind: Namespace
metadata:
  name: drover-installer
  labels: {app.kubernetes.io/managed-by: drover, pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: installer, namespace: drover-installer, labels: {app.kubernetes.io/managed-by: drover}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-installer, labels: {app.kubernetes.io/managed-by: drover}}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [drover.dev], apiVersions: ['*'], resources: [joinrequests], operations: [CREATE], scope: '*'}
  matchConditions:
    - name: from-an-installer
      expression: "'system:serviceaccounts:drover-installer' in request.userInfo.?groups.orValue([])"
  validations:
    # The API server puts the pod's node in its token.
    - expression: >-
        !has(object.spec.group) && !has(object.spec.instance)
        && request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.spec.facts.nodeName]
      reason: Forbidden
      message: an installer may ask only for the node that its pod runs on, and may name no group
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-installer, labels: {app.kubernetes.io/managed-by: drover}}
spec: {policyName: drover-installer, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: drover-installer, labels: {app.kubernetes.io/managed-by: drover}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drover-join}
subjects:
  - {kind: ServiceAccount, name: installer, namespace: drover-installer}
---
# `drover adopt` makes one for each group, and fills in the name, labels, image and group.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: drover-installer, labels: {app.kubernetes.io/managed-by: drover}}
spec:
  template:
    spec:
      serviceAccountName: installer
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      hostNetwork: true
      hostPID: true
      terminationGracePeriodSeconds: 5
      containers:
        - name: installer
          command: [/usr/bin/drover-agent, install-from-pod, --node=$(NODE)]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          resources:
            requests: {cpu: 1m, memory: 16Mi}
          # Enough to enter the host's mounts, which makes it root there.
          securityContext:
            runAsUser: 0
            capabilities: {add: [SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]}
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          terminationMessagePolicy: FallbackToLogsOnError
