# Both `kubectl apply` and `drover check` must refuse each document.
# "says" is a part of what the latter prints for the line below it.
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: spec.nodeType: it is missing
spec: {}
---
# says: spec: it is missing
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: did you mean Static?
spec: {nodeType: static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: spec.nodeTemplte: unknown field; did you mean nodeTemplate?
spec: {nodeType: Static, nodeTemplte: {}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: spec.count: unknown field; indent it under staticInstances
spec: {nodeType: Static, count: 2}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: metadata.lables: unknown field; did you mean labels?
metadata: {name: a, lables: {a: b}}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: metadata.name: it is missing
metadata: {labels: {a: b}}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: metadata.name: it has the wrong form
metadata: {name: Worker}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: metadata.labels[rack]: it is a number
metadata: {name: a, labels: {rack: 1}}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: metadata.labels: a b: a key must be
metadata: {name: a, labels: {a b: c}}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: at most 42 characters and no dot
metadata: {name: a.b}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
# says: at most 42 characters and no dot
metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
spec: {nodeType: Static}
---
# says: deckhouse.io/v1alpha2 is not served; use deckhouse.io/v1
apiVersion: deckhouse.io/v1alpha2
kind: NodeGroup
metadata: {name: a}
spec: {nodeType: Static}
---
# says: v1 is not served; use deckhouse.io/v1
apiVersion: v1
kind: NodeGroup
metadata: {name: a}
spec: {nodeType: Static}
---
# says: deckhouse.com/v1 is not served
apiVersion: deckhouse.com/v1
kind: NodeGroup
metadata: {name: a}
spec: {nodeType: Static}
---
apiVersion: deckhouse.io/v1
# says: did you mean NodeGroup
kind: Nodegroup
metadata: {name: a}
spec: {nodeType: Static}
---
# says: it needs apiVersion and kind
kind: NodeGroup
metadata: {name: a}
---
apiVersion: drover.dev/v1alpha1
kind: NodePolicy
metadata: {name: a}
spec: {nodeGroups: [a]}
# says: remove the status
status: {synced: "True"}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: spec.kubernetesVersion: it is a number, but must be a string; put it in quotes
spec: {nodeType: Static, kubernetesVersion: 1.30}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: spec.kubernetesVersion: it has the wrong form
spec: {nodeType: Static, kubernetesVersion: latest}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: mode: it is a boolean, but must be a string; put it in quotes
spec: {nodeType: Static, kubelet: {resourceReservation: {mode: Off}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: count: it is a string, but must be a whole number
spec: {nodeType: Static, staticInstances: {count: "2"}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: count: it must be at least 0
spec: {nodeType: Static, staticInstances: {count: -1}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: count: it is a number, but must be a whole number
spec: {nodeType: Static, staticInstances: {count: 1.5}}
---
apiVersion: deckhouse.io/v1alpha1
kind: NodeGroupConfiguration
metadata: {name: a}
# says: weight: it must be at most
spec: {content: a, bundles: ['*'], nodeGroups: ['*'], weight: 4294967296}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: In and NotIn need values
spec: {nodeType: Static, staticInstances: {labelSelector: {matchExpressions: [{key: a, operator: In}]}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: needs cloudInstances
spec: {nodeType: CloudEphemeral}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: staticInstances needs nodeType Static
spec: {nodeType: CloudPermanent, staticInstances: {}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: remove cloudInstances
spec: {nodeType: Static, cloudInstances: {classReference: {kind: AWSInstanceClass, name: a}, minPerZone: 0, maxPerZone: 1}}
---
apiVersion: drover.dev/v1alpha1
kind: CloudProvider
metadata: {name: a}
# says: set exactly one of aws, openStack and external
spec: {region: a, zones: [a], secretRef: {name: a}}
---
apiVersion: drover.dev/v1alpha1
kind: CloudProvider
metadata: {name: a}
# says: set secretRef
spec: {region: a, zones: [a], external: {url: "https://example.org"}}
---
apiVersion: drover.dev/v1alpha1
kind: ExternalInstanceClass
metadata: {name: a}
# says: spec.type: it is missing
spec: {parameters: {a: b}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: maxPerZone must be at least minPerZone
spec: {nodeType: CloudEphemeral, cloudInstances: {classReference: {kind: AWSInstanceClass, name: a}, minPerZone: 2, maxPerZone: 1}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: overprovisioningRate: it is a string
spec: {nodeType: CloudEphemeral, cloudInstances: {classReference: {kind: AWSInstanceClass, name: a}, minPerZone: 1, maxPerZone: 1, standbyHolder: {overprovisioningRate: 30%}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: RollingUpdate needs nodeType CloudEphemeral
spec: {nodeType: Static, disruptions: {approvalMode: RollingUpdate}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: automatic needs approvalMode Automatic
spec: {nodeType: Static, disruptions: {approvalMode: Manual, automatic: {}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: rollingUpdate needs approvalMode RollingUpdate
spec: {nodeType: Static, disruptions: {rollingUpdate: {}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: windows[0].to: it has the wrong form
spec: {nodeType: Static, disruptions: {automatic: {windows: [{from: "8:00", to: "24:00"}]}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: maxConcurrent: it must be at least 1
spec: {nodeType: Static, update: {maxConcurrent: 0}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: maxConcurrent: it has the wrong form
spec: {nodeType: Static, update: {maxConcurrent: 0%}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: cannot use Docker
spec: {nodeType: Static, cri: {type: Docker}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: rootDir: it has the wrong form
spec: {nodeType: Static, kubelet: {rootDir: /var/../etc}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: containerLogMaxFiles: it must be at most 20
spec: {nodeType: Static, kubelet: {containerLogMaxFiles: 21}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: mode Static needs
spec: {nodeType: Static, kubelet: {resourceReservation: {mode: Static}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: topologyManager needs reserved CPU
spec: {nodeType: Static, kubelet: {topologyManager: {enabled: true}, resourceReservation: {mode: "Off"}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: topologyManager needs reserved CPU
spec: {nodeType: Static, kubelet: {topologyManager: {enabled: true}, resourceReservation: {mode: Static, static: {memory: 1Gi}}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: set both swapBehavior LimitedSwap and limitedSwap
spec: {nodeType: Static, kubelet: {memorySwap: {swapBehavior: LimitedSwap}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: a/b/c: a key must be
spec: {nodeType: Static, nodeTemplate: {labels: {a/b/c: d}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: a key must be
spec: {nodeType: Static, nodeTemplate: {annotations: {aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa: d}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: labels[a]: it has the wrong form
spec: {nodeType: Static, nodeTemplate: {labels: {a: b c}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: labels[a]: it is a boolean
spec: {nodeType: Static, nodeTemplate: {labels: {a: yes}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: node.deckhouse.io/group: 
spec: {nodeType: Static, nodeTemplate: {labels: {node.deckhouse.io/group: b}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: drover.dev/cordoned-by: 
spec: {nodeType: Static, nodeTemplate: {annotations: {drover.dev/cordoned-by: b}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: taints: it is a map, but must be a list
spec: {nodeType: Static, nodeTemplate: {taints: {key: a, effect: NoSchedule}}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: taints[0].key: it has the wrong form
spec: {nodeType: Static, nodeTemplate: {taints: [{key: a=b, effect: NoSchedule}]}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: taints[0].effect: it is missing
spec: {nodeType: Static, nodeTemplate: {taints: [{key: a}]}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
# says: two taints have the same key and effect
spec: {nodeType: Static, nodeTemplate: {taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]}}
---
apiVersion: deckhouse.io/v1alpha2
kind: StaticInstance
metadata: {name: a}
# says: not a valid IP address
spec: {address: 192.0.2.300, credentialsRef: {name: login}}
---
apiVersion: deckhouse.io/v1alpha2
kind: StaticInstance
metadata: {name: a}
# says: spec.address: it has the wrong form
spec: {address: "192.0.2.1:22", credentialsRef: {name: login}}
---
apiVersion: deckhouse.io/v1alpha2
kind: StaticInstance
metadata: {name: a}
# says: spec.hostKey: it has the wrong form
spec: {address: 192.0.2.1, hostKey: hunter2, credentialsRef: {name: login}}
---
apiVersion: deckhouse.io/v1alpha2
kind: SSHCredentials
metadata: {name: a}
# says: set privateSSHKey, a password or secretRef
spec: {user: ops}
---
apiVersion: deckhouse.io/v1alpha2
kind: SSHCredentials
metadata: {name: a}
# says: set privateSSHKey, a password or secretRef
spec: {user: ops, privateSSHKey: null}
---
apiVersion: deckhouse.io/v1alpha2
kind: SSHCredentials
metadata: {name: a}
# says: not both
spec: {user: ops, sudoPassword: hunter2, sudoPasswordEncoded: hunter2}
---
apiVersion: deckhouse.io/v1alpha2
kind: SSHCredentials
metadata: {name: a}
# says: sudoPassword: it is a list
spec: {user: ops, sudoPassword: [hunter2]}
---
apiVersion: deckhouse.io/v1alpha2
kind: SSHCredentials
metadata: {name: a}
# says: sshPort: it must be at most 65535
spec: {user: ops, sudoPassword: hunter2, sshPort: 65536}
---
apiVersion: deckhouse.io/v1
kind: NodeUser
metadata: {name: a}
# says: uid: it must be at least 1001
spec: {uid: 1000, sshPublicKey: a}
---
apiVersion: deckhouse.io/v1
kind: NodeUser
metadata: {name: a}
# says: exactly one of sshPublicKeys and sshPublicKey
spec: {uid: 1001, passwordHash: hunter2}
---
apiVersion: deckhouse.io/v1alpha1
kind: NodeGroupConfiguration
metadata: {name: a}
# says: bundles: it has 0 items
spec: {content: a, bundles: [], nodeGroups: ['*']}
---
apiVersion: deckhouse.io/v1
kind: AWSInstanceClass
metadata: {name: a}
# says: iops: it is a number
spec: {instanceType: a, iops: 3000}
---
apiVersion: deckhouse.io/v1
kind: OpenStackInstanceClass
metadata: {name: a}
# says: capacity.memory: it is missing
spec: {flavorName: a, capacity: {cpu: 2}}
---
apiVersion: drover.dev/v1alpha1
kind: FleetConfig
# says: must be named default
metadata: {name: main}
spec: {}
---
apiVersion: drover.dev/v1alpha1
kind: FleetConfig
metadata: {name: default}
# says: each network must be a CIDR
spec: {nodeNetworks: [192.0.2.0]}
---
apiVersion: drover.dev/v1alpha1
kind: FleetConfig
metadata: {name: default}
# says: each server must be an IP address
spec: {dns: {servers: [dns.example.org]}}
---
apiVersion: drover.dev/v1alpha1
kind: FleetConfig
metadata: {name: default}
# says: an earlier item has the same name
spec: {registries: [{name: docker.io}, {name: docker.io}]}
---
apiVersion: drover.dev/v1alpha1
kind: FleetConfig
metadata: {name: default}
# says: each key must look like v1.34.3/amd64
spec: {downloads: {checksums: {amd64: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}}}
---
apiVersion: drover.dev/v1alpha1
kind: FleetConfig
metadata: {name: default}
# says: httpProxy: it has the wrong form
spec: {proxy: {httpProxy: "ops:hunter2@proxy.example.org"}}
---
apiVersion: drover.dev/v1alpha1
kind: Operation
metadata: {name: a}
# says: set joinID or nodeUID
spec: {node: a, type: Retire, cause: Manual, requestedBy: me}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
spec:
  nodeType: Static
  kubelet:
    resourceReservation:
      # says: put it in quotes, as "Off"
      mode: Off
    # says: spec.kubelet.evictionHard: unknown field; move it to a NodePolicy
    evictionHard:
      memory.available: 1Gi
    # says: spec.kubelet.nodeTemplate: unknown field; it belongs directly under spec
    nodeTemplate: {}
  disruptions:
    automatic:
      windows:
        - from: 22:00
          to: 6:00
        - days: [Mon]
          # says: windows[1].from: it is a number, but must be a string; write a time of day in quotes, such as "8:00"
          from: 480
          # says: windows[1].to: it has the wrong form; write a time of day
          to: 9pm
        # says: windows[2].to: it is missing
        - from: "1:00"
          days:
            - Sat
            # says: windows[2].days[1]: it must be one of Mon
            - Sunday
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
spec:
  nodeType: CloudPermanent
  nodeTemplate:
    labels:
      example.org/a: b
      # says: example.org/a.b/c: a key must be
      example.org/a.b/c: d
  # says: staticInstances needs nodeType Static
  staticInstances:
    count: 1
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
spec:
  nodeType: Static
  nodeTemplate:
    labels: &shared
      # says: annotations[example.org/fast]: it is a boolean
      example.org/fast: yes
    annotations:
      <<: *shared
---
apiVersion: drover.dev/v1alpha1
kind: NodePolicy
metadata: {name: a}
spec:
  nodeGroups: [a]
  scripts:
    # says: write a time with its units
    timeout: 600
    # says: a day is 24h
    rerunEvery: 7d
  kubelet:
    evictionHard:
      # says: such as 512Mi
      memory.available: 500MB
  # says: spec.update: unknown field; move it to a NodeGroup
  update: {maxConcurrent: 2}
---
# says: deckhouse.io/v1alpha1 is not served; use deckhouse.io/v1
apiVersion: deckhouse.io/v1alpha1
kind: NodeGroup
metadata: {name: a}
spec:
  # says: in v1, write nodeType: CloudEphemeral
  nodeType: Cloud
  # says: in v1 it is cri.docker
  docker: {manage: false}
  # says: the FleetConfig's nodeNetworks
  static: {internalNetworkCIDRs: [192.0.2.0/24]}
  cloudInstances:
    classReference: {kind: AWSInstanceClass, name: a}
    minPerZone: 2
    # says: maxPerZone must be at least minPerZone
    maxPerZone: 1
---
apiVersion: deckhouse.io/v1alpha2
kind: NodeGroup
metadata: {name: master}
# says: in v1, write nodeType: CloudPermanent
spec: {nodeType: Hybrid}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: a}
spec:
  # says: in v1, write nodeType: CloudStatic, or CloudPermanent if
  nodeType: Hybrid
---
# says: deckhouse.io/v1 is not served; use deckhouse.io/v1alpha2 or deckhouse.io/v1alpha1
apiVersion: deckhouse.io/v1
kind: StaticInstance
metadata: {name: a}
spec: {address: 192.0.2.1, credentialsRef: {name: login}}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata:
  name: a
  # says: finalizers[0]: it has the wrong form
  finalizers: [a b]
  # says: ownerReferences[0].uid: it is missing
  ownerReferences: [{apiVersion: v1, kind: Node, name: a}]
spec: {nodeType: Static}
---
apiVersion: v1
kind: List
items:
  - apiVersion: deckhouse.io/v1
    kind: NodeGroup
    metadata: {name: b}
    spec: {nodeType: Static}
  - apiVersion: deckhouse.io/v1
    kind: NodeGroup
    metadata: {name: c}
    spec:
      # says: NodeGroup c: spec.nodeType: it must be one of
      nodeType: Metal
