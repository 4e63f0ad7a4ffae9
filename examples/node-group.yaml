# Three nodes, taken from the free StaticInstances. `./dev demo` applies this file.
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata:
  name: worker
spec:
  nodeType: Static
  staticInstances:
    count: 3
  nodeTemplate:
    labels:
      example.com/tier: general
