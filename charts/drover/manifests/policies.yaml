# matchConstraints is replaced whole, so its defaults are spelt out; otherwise every apply would be a write.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-agent-audiences}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [serviceaccounts/token]
        operations: [CREATE]
        scope: '*'
  # The API server fills in its own audiences before admission. `drover install` asks for them, and adds a condition
  # that lets them pass. Conditions merge by name, so applying this file again leaves that one in place.
  matchConditions:
    - name: from-an-agent
      expression: "'system:serviceaccounts:drover-hosts' in request.userInfo.?groups.orValue([])"
  validations:
    - expression: 'false'
      reason: Forbidden
      message: >-
        an agent may request tokens only for the API server's audiences; if those changed, run `drover install --finish`
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-agent-audiences}
spec: {policyName: drover-agent-audiences, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-agent-status}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [drover.dev]
        apiVersions: ['*']
        resources: [hosts/status]
        operations: [UPDATE]
        scope: '*'
  matchConditions:
    - name: from-an-agent
      expression: "'system:serviceaccounts:drover-hosts' in request.userInfo.?groups.orValue([])"
  validations:
    - expression: request.userInfo.username == 'system:serviceaccount:drover-hosts:agent-' + request.name
      reason: Forbidden
      message: an agent may write only the status of its own Host
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-agent-status}
spec: {policyName: drover-agent-status, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-agent-tokens}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [serviceaccounts/token]
        operations: [CREATE]
        scope: '*'
  matchConditions:
    - name: from-an-agent
      expression: "'system:serviceaccounts:drover-hosts' in request.userInfo.?groups.orValue([])"
  validations:
    - expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + request.name
      reason: Forbidden
      message: an agent may request tokens only for its own ServiceAccount
    - expression: "!has(object.spec.boundObjectRef) || object.spec.boundObjectRef == null"
      reason: Forbidden
      message: an agent may not bind a token to an object
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-agent-tokens}
spec: {policyName: drover-agent-tokens, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-agent-logs}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: drover-hosts}
    objectSelector: {}
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [secrets]
        operations: [CREATE, UPDATE]
        scope: '*'
  matchConditions:
    - name: from-an-agent
      expression: "'system:serviceaccounts:drover-hosts' in request.userInfo.?groups.orValue([])"
  validations:
    - expression: >-
        object.metadata.name.startsWith('logs-')
        && request.userInfo.username == 'system:serviceaccount:drover-hosts:agent-' + object.metadata.name.substring(5)
      reason: Forbidden
      message: an agent may write only its own log
    # With labels it would pass for a bundle, and with another type it would be given a token.
    - expression: >-
        object.type == 'Opaque' && !has(object.immutable) && !has(object.metadata.labels)
        && !has(object.metadata.annotations) && !has(object.metadata.finalizers)
      reason: Forbidden
      message: an agent's log must be a plain Secret
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-agent-logs}
spec: {policyName: drover-agent-logs, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-agent-certificates}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [certificates.k8s.io]
        apiVersions: ['*']
        resources: [certificatesigningrequests]
        operations: [CREATE]
        scope: '*'
  matchConditions:
    - name: from-an-agent
      expression: "'system:serviceaccounts:drover-hosts' in request.userInfo.?groups.orValue([])"
  validations:
    - expression: object.spec.signerName == 'kubernetes.io/kube-apiserver-client-kubelet'
      reason: Forbidden
      message: an agent may request only a kubelet's client certificate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-agent-certificates}
spec: {policyName: drover-agent-certificates, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-join-group}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [drover.dev]
        apiVersions: ['*']
        resources: [joinrequests]
        operations: [CREATE]
        scope: '*'
  matchConditions:
    - name: from-a-join-script
      expression: "'system:serviceaccounts:d8-cloud-instance-manager' in request.userInfo.?groups.orValue([])"
  validations:
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:d8-cloud-instance-manager:'
        + (has(object.spec.instance) ? 'machine-' + object.spec.instance : 'join-' + object.spec.group)
      reason: Forbidden
      message: a join script may join only the NodeGroup that it was made for, and user data only its own Instance
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-join-group}
spec: {policyName: drover-join-group, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drover-node-metadata}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [nodes, nodes/status]
        operations: [CREATE, UPDATE]
        scope: '*'
  matchConditions:
    - name: from-a-kubelet
      expression: "'system:nodes' in request.userInfo.?groups.orValue([])"
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: changedKeys
      expression: >-
        variables.labels.filter(key, !(key in variables.oldLabels) || variables.oldLabels[key] != variables.labels[key])
        + variables.oldLabels.filter(key, !(key in variables.labels))
        + variables.annotations.filter(key,
            !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.annotations[key])
        + variables.oldAnnotations.filter(key, !(key in variables.annotations))
    - name: refusedKeys
      expression: variables.changedKeys.filter(key, key.matches('^([^/]*[.])?(deckhouse[.]io|drover[.]dev)/'))
  validations:
    # A restarted kubelet tries to create its Node first, and goes on to the existing one only after Forbidden.
    - expression: size(variables.refusedKeys) == 0
      reason: Forbidden
      message: a node may not set, change or remove labels and annotations under deckhouse.io or drover.dev
      messageExpression: >-
        'a node may not set, change or remove ' + string(variables.refusedKeys[0])
        + "; take it out of the kubelet's --node-labels and use the NodeGroup's nodeTemplate"
    - expression: >-
        !('drover.dev/cordoned-by' in variables.oldAnnotations)
        || !oldObject.spec.?unschedulable.orValue(false)
        || object.spec.?unschedulable.orValue(false)
      reason: Forbidden
      message: a node may not lift a cordon that drover set
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drover-node-metadata}
spec: {policyName: drover-node-metadata, validationActions: [Deny]}
