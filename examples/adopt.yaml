# Observes the nodes that are in no group and not of the control plane. `drover adopt` writes such a pair for each pool.
apiVersion: drover.dev/v1alpha1
kind: NodePolicy
metadata:
  name: existing
spec:
  nodeGroups: [existing]
  mode: Observe
  adopt:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata:
  name: existing
spec:
  nodeType: Static
  disruptions:
    approvalMode: Manual
