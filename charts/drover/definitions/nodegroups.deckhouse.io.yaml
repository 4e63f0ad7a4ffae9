apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: nodegroups.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: NodeGroup
    plural: nodegroups
    shortNames:
    - ng
    singular: nodegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeType
      name: Type
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.upToDate
      name: UpToDate
      type: integer
    - jsonPath: .status.instances
      name: Instances
      type: integer
    - jsonPath: .status.desired
      name: Desired
      type: integer
    - jsonPath: .status.min
      name: Min
      type: integer
    - jsonPath: .status.max
      name: Max
      type: integer
    - jsonPath: .status.standby
      name: Standby
      type: integer
    - jsonPath: .status.conditionSummary.statusMessage
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.kubernetesVersion
      name: Version
      priority: 1
      type: string
    - jsonPath: .status.targetRevision
      name: Revision
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Nodes that are configured, updated and counted alike. Its members carry its
          name in the label node.deckhouse.io/group.
        properties:
          spec:
            description: What the group's nodes are, and how they are kept.
            properties:
              chaos:
                description: Removes nodes at random, to prove that workloads survive it.
                properties:
                  mode:
                    default: Disabled
                    description: >-
                      DrainAndReboot reboots a random node about once a period. DrainAndDelete
                      deletes a cloud machine instead.
                    enum:
                    - Disabled
                    - DrainAndDelete
                    - DrainAndReboot
                    type: string
                  period:
                    default: 6h
                    description: The mean time between runs, such as 6h, 1h30m or 45m.
                    maxLength: 16
                    pattern: ^([0-9]+h([0-9]+m)?|[0-9]+m)$
                    type: string
                type: object
              cloudInstances:
                description: >-
                  The machines to create in a cloud. Beside staticInstances, they are what the
                  group grows by.
                properties:
                  classReference:
                    description: The instance class that describes the machines.
                    properties:
                      kind:
                        description: The class's kind.
                        enum:
                        - AWSInstanceClass
                        - AzureInstanceClass
                        - DVPInstanceClass
                        - DynamixInstanceClass
                        - ExternalInstanceClass
                        - GCPInstanceClass
                        - HuaweiCloudInstanceClass
                        - OpenStackInstanceClass
                        - VCDInstanceClass
                        - VsphereInstanceClass
                        - YandexInstanceClass
                        - ZvirtInstanceClass
                        type: string
                      name:
                        description: The class's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  maxPerZone:
                    description: The most machines in each zone.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  maxSurgePerZone:
                    default: 1
                    description: How many extra machines a zone may have during a rollout.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  maxUnavailablePerZone:
                    default: 0
                    description: How many machines a zone may lack during a rollout.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  minPerZone:
                    description: The fewest machines in each zone.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  priority:
                    description: Groups with a higher priority grow first.
                    format: int32
                    maximum: 2147483647.0
                    minimum: -2147483648.0
                    type: integer
                  quickShutdown:
                    description: Deprecated, and without effect. Use nodeDrainTimeoutSecond.
                    type: boolean
                  replicas:
                    description: >-
                      A fixed number over all zones, which take turns in alphabetical order. It beats
                      minPerZone and maxPerZone.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  standby:
                    description: "Spare nodes over all zones: a number, or a percentage of the maximum."
                    maximum: 100000.0
                    minimum: 0.0
                    pattern: ^[0-9]{1,6}%?$
                    x-kubernetes-int-or-string: true
                  standbyHolder:
                    description: What makes a node a spare one.
                    properties:
                      notHeldResources:
                        description: Deprecated, and without effect.
                        properties:
                          cpu:
                            description: CPU that a placeholder leaves free.
                            maximum: 2147483647.0
                            minimum: 0.0
                            pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Memory that a placeholder leaves free.
                            maximum: 2147483647.0
                            minimum: 0.0
                            pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                        type: object
                      overprovisioningRate:
                        default: 50
                        description: >-
                          The percentage of a node's CPU and memory that no pods but DaemonSets' may ask
                          for, as a plain number.
                        format: int32
                        maximum: 80.0
                        minimum: 1.0
                        type: integer
                    type: object
                  zones:
                    description: The zones to use. Unset, all of the cloud's.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                required:
                - classReference
                - maxPerZone
                - minPerZone
                type: object
                x-kubernetes-validations:
                - message: maxPerZone must be at least minPerZone
                  rule: self.maxPerZone >= self.minPerZone
              cri:
                description: The container runtime.
                properties:
                  containerd:
                    description: Settings for the type Containerd.
                    properties:
                      maxConcurrentDownloads:
                        default: 3
                        description: How many layers of one image are downloaded at once.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                    type: object
                  containerdV2:
                    description: Settings for the type ContainerdV2.
                    properties:
                      maxConcurrentDownloads:
                        default: 3
                        description: How many layers of one image are downloaded at once.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                    type: object
                  docker:
                    description: Settings for the type Docker. Stored, but without effect.
                    properties:
                      manage:
                        default: true
                        description: >-
                          Whether Docker is installed and configured. Use the type NotManaged instead of
                          false.
                        type: boolean
                      maxConcurrentDownloads:
                        default: 3
                        description: How many layers of one image are downloaded at once.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                    type: object
                  notManaged:
                    description: Settings for the type NotManaged.
                    properties:
                      criSocketPath:
                        default: /run/containerd/containerd.sock
                        description: The path of the runtime's socket.
                        maxLength: 107
                        pattern: ^(/[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*)+/?$
                        type: string
                    type: object
                  type:
                    description: >-
                      Containerd (the default) is installed and configured by drover; with NotManaged
                      the host brings its own runtime. ContainerdV2 also demands containerd 2.x.
                      Docker is refused.
                    enum:
                    - Docker
                    - Containerd
                    - ContainerdV2
                    - NotManaged
                    type: string
                type: object
                x-kubernetes-validations:
                - message: the kubelet cannot use Docker; set type to Containerd or NotManaged
                  rule: "!has(self.type) || self.type != 'Docker'"
              disruptions:
                description: Who approves updates that disturb pods, and when.
                properties:
                  approvalMode:
                    default: Automatic
                    description: >-
                      Automatic needs nobody, Manual waits for a person, and RollingUpdate replaces
                      the machine.
                    enum:
                    - Automatic
                    - Manual
                    - RollingUpdate
                    type: string
                  automatic:
                    description: Settings for the mode Automatic.
                    properties:
                      drainBeforeApproval:
                        default: true
                        description: Whether the node is drained first.
                        type: boolean
                      windows:
                        description: When a disruption may start. Unset, at any time.
                        items:
                          properties:
                            days:
                              description: The days on which it opens. Unset, every day.
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              maxItems: 7
                              type: array
                            from:
                              description: When the window opens, as HH:MM in UTC or the NodePolicy's rollout.timeZone.
                              pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                            to:
                              description: When it closes. A time that is not later lies on the next day.
                              pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                          required:
                          - from
                          - to
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                  rollingUpdate:
                    description: Settings for the mode RollingUpdate.
                    properties:
                      windows:
                        description: When a machine may be replaced. Unset, at any time.
                        items:
                          properties:
                            days:
                              description: The days on which it opens. Unset, every day.
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              maxItems: 7
                              type: array
                            from:
                              description: When the window opens, as HH:MM in UTC or the NodePolicy's rollout.timeZone.
                              pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                            to:
                              description: When it closes. A time that is not later lies on the next day.
                              pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                          required:
                          - from
                          - to
                          type: object
                        maxItems: 64
                        type: array
                    type: object
                type: object
                x-kubernetes-validations:
                - message: automatic needs approvalMode Automatic
                  rule: "!has(self.automatic) || self.approvalMode == 'Automatic'"
                - message: rollingUpdate needs approvalMode RollingUpdate
                  rule: "!has(self.rollingUpdate) || self.approvalMode == 'RollingUpdate'"
              fencing:
                description: Stops a node that has lost the API server. Stored, but without effect.
                properties:
                  mode:
                    description: Watchdog has the kernel stop the node.
                    enum:
                    - Watchdog
                    type: string
                required:
                - mode
                type: object
              gpu:
                description: How pods share GPUs. Stored, but without effect.
                properties:
                  exclusive:
                    description: Exclusive has no settings.
                    type: object
                  mig:
                    description: Settings for MIG.
                    properties:
                      partedConfig:
                        default: all-1g.5gb
                        description: The name of the partition layout.
                        maxLength: 253
                        minLength: 1
                        type: string
                    type: object
                  sharing:
                    description: >-
                      Exclusive gives a pod whole GPUs, TimeSlicing has pods take turns, and MIG
                      splits the hardware.
                    enum:
                    - Exclusive
                    - TimeSlicing
                    - MIG
                    type: string
                  timeSlicing:
                    description: Settings for TimeSlicing.
                    properties:
                      partitionCount:
                        default: 4
                        description: How many pods share one GPU.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        type: integer
                    type: object
                type: object
              kubelet:
                description: The kubelet's settings.
                properties:
                  containerLogMaxFiles:
                    default: 4
                    description: How many log files a container keeps.
                    format: int32
                    maximum: 20.0
                    minimum: 1.0
                    type: integer
                  containerLogMaxSize:
                    default: 50Mi
                    description: The size at which a container's log is rotated, such as 50Mi.
                    maxLength: 20
                    pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                    type: string
                  maxPods:
                    description: The most pods on one node.
                    format: int32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  memorySwap:
                    description: Whether pods may use swap. Unless they may, the host's swap is switched off.
                    properties:
                      limitedSwap:
                        description: The swap file for LimitedSwap.
                        properties:
                          size:
                            description: Its size in gigabytes, such as 2G.
                            maxLength: 10
                            pattern: ^[0-9]+G$
                            type: string
                        required:
                        - size
                        type: object
                      swapBehavior:
                        description: LimitedSwap lets Burstable pods swap.
                        enum:
                        - NoSwap
                        - LimitedSwap
                        type: string
                      swappiness:
                        default: 60
                        description: The kernel's vm.swappiness.
                        format: int32
                        maximum: 100.0
                        minimum: 0.0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: set both swapBehavior LimitedSwap and limitedSwap, or neither
                      rule: >-
                        has(self.limitedSwap) == (has(self.swapBehavior) && self.swapBehavior ==
                        'LimitedSwap')
                  resourceReservation:
                    description: What is kept from pods for the system. The default mode is Auto.
                    properties:
                      mode:
                        default: Auto
                        description: >-
                          Auto goes by the host's size, Static by the field static, and "Off" (in quotes)
                          reserves nothing.
                        enum:
                        - Auto
                        - "Off"
                        - Static
                        type: string
                      static:
                        description: The amounts for the mode Static.
                        properties:
                          cpu:
                            description: Whole CPUs, or thousandths such as 500m.
                            maxLength: 20
                            minimum: 0.0
                            pattern: ^[0-9]+m?$
                            x-kubernetes-int-or-string: true
                          ephemeralStorage:
                            description: Bytes, or a quantity such as 10Gi.
                            maxLength: 20
                            minimum: 0.0
                            pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Bytes, or a quantity such as 1Gi.
                            maxLength: 20
                            minimum: 0.0
                            pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: mode Static needs static.cpu, static.memory or static.ephemeralStorage
                      rule: >-
                        self.mode != 'Static' || (has(self.static) && (has(self.static.cpu) ||
                        has(self.static.memory) || has(self.static.ephemeralStorage)))
                  rootDir:
                    default: /var/lib/kubelet
                    description: The folder for the kubelet's state and the pods' volumes.
                    maxLength: 255
                    pattern: ^(/[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*)+/?$
                    type: string
                  topologyManager:
                    description: >-
                      Aligns a pod's CPUs and devices by NUMA node. Switching it on or off is a
                      disruption.
                    properties:
                      enabled:
                        default: false
                        description: Whether it is on.
                        type: boolean
                      policy:
                        default: None
                        description: How strict the alignment is.
                        enum:
                        - None
                        - BestEffort
                        - Restricted
                        - SingleNumaNode
                        type: string
                      scope:
                        default: Container
                        description: Whether each container is aligned, or each pod as a whole.
                        enum:
                        - Container
                        - Pod
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "topologyManager needs reserved CPU: set resourceReservation.mode to Auto, or to Static with static.cpu"
                  rule: "!has(self.topologyManager) || !self.topologyManager.enabled || !has(self.resourceReservation) || self.resourceReservation.mode == 'Auto' || (self.resourceReservation.mode == 'Static' && has(self.resourceReservation.static) && has(self.resourceReservation.static.cpu))"
              kubernetesVersion:
                description: "The kubelet version: \"1.34.3\", \"1.34\" (in quotes), or Automatic to follow the API server. Unset, the FleetConfig decides. A minor release that the API server has not reached yet waits for it."
                pattern: ^(Automatic|v?1\.[0-9]{1,3}(\.[0-9]{1,3})?)$
                type: string
              nodeDrainTimeoutSecond:
                default: 600
                description: >-
                  How long a drain may take, in seconds, before it is reported as stuck. A drain
                  that timed out is not a drain.
                format: int64
                maximum: 31536000.0
                minimum: 0.0
                type: integer
              nodeTemplate:
                description: >-
                  Labels, annotations and taints for every member. What leaves the template
                  leaves the nodes.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 65536
                      type: string
                    description: Annotations for every member.
                    maxProperties: 256
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits,
                        '-', '_' and '.', and begins and ends with a letter or digit
                      messageExpression: "'%s: a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits, \\'-\\', \\'_\\' and \\'.\\', and begins and ends with a letter or digit'.format([self.filter(key, !key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') || key.matches('^[^/]{254}'))[0]])"
                      rule: "!self.exists(key, !key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') || key.matches('^[^/]{254}'))"
                    - message: "remove node-manager.deckhouse.io/last-applied-node-template and keys under drover.dev/: drover sets them itself"
                      messageExpression: "'%s: remove node-manager.deckhouse.io/last-applied-node-template and keys under drover.dev/: drover sets them itself'.format([self.filter(key, key in ['node-manager.deckhouse.io/last-applied-node-template'] || key.matches('^([^/]*[.])?drover[.]dev/'))[0]])"
                      rule: "!self.exists(key, key in ['node-manager.deckhouse.io/last-applied-node-template'] || key.matches('^([^/]*[.])?drover[.]dev/'))"
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels for every member.
                    maxProperties: 256
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits,
                        '-', '_' and '.', and begins and ends with a letter or digit
                      messageExpression: "'%s: a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits, \\'-\\', \\'_\\' and \\'.\\', and begins and ends with a letter or digit'.format([self.filter(key, !key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') || key.matches('^[^/]{254}'))[0]])"
                      rule: "!self.exists(key, !key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') || key.matches('^[^/]{254}'))"
                    - message: "remove node.deckhouse.io/group, node.deckhouse.io/type and keys under drover.dev/: drover sets them itself"
                      messageExpression: "'%s: remove node.deckhouse.io/group, node.deckhouse.io/type and keys under drover.dev/: drover sets them itself'.format([self.filter(key, key in ['node.deckhouse.io/group', 'node.deckhouse.io/type'] || key.matches('^([^/]*[.])?drover[.]dev/'))[0]])"
                      rule: "!self.exists(key, key in ['node.deckhouse.io/group', 'node.deckhouse.io/type'] || key.matches('^([^/]*[.])?drover[.]dev/'))"
                  taints:
                    description: Taints for every member.
                    items:
                      properties:
                        effect:
                          description: >-
                            What happens to pods that do not tolerate the taint. NoExecute evicts those
                            that already run.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The key that a toleration names.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: the part before the slash may have at most 253 characters
                            rule: "!self.matches('^[^/]{254}')"
                        value:
                          description: The value that a toleration names.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: two taints have the same key and effect; remove one
                      rule: self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))
                type: object
              nodeType:
                description: "Where the nodes come from: hosts that exist already (Static, or CloudStatic in a cloud), or machines made in a cloud (CloudEphemeral come and go, CloudPermanent stay). It cannot change."
                enum:
                - CloudEphemeral
                - CloudPermanent
                - CloudStatic
                - Static
                type: string
                x-kubernetes-validations:
                - message: nodeType cannot change; create another NodeGroup
                  rule: self == oldSelf
              operatingSystem:
                description: Deprecated, and without effect.
                properties:
                  manageKernel:
                    description: Deprecated. drover never changes the kernel.
                    type: boolean
                type: object
              staticInstances:
                description: Which StaticInstances join the group over SSH, and how many.
                properties:
                  count:
                    default: 0
                    description: How many hosts the group takes. Lowering it drains, cleans and frees hosts.
                    format: int32
                    maximum: 100000.0
                    minimum: 0.0
                    type: integer
                  labelSelector:
                    description: >-
                      The StaticInstances that the group may take. Unset, it may take any. It cannot
                      change once it is set.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label.
                              maxLength: 317
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: How the label is compared with the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: Labels that must all be present, with these values.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits,
                            '-', '_' and '.', and begins and ends with a letter or digit
                          messageExpression: "'%s: a key must be NAME or DOMAIN/NAME, where NAME has at most 63 letters, digits, \\'-\\', \\'_\\' and \\'.\\', and begins and ends with a letter or digit'.format([self.filter(key, !key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') || key.matches('^[^/]{254}'))[0]])"
                          rule: "!self.exists(key, !key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') || key.matches('^[^/]{254}'))"
                    type: object
                type: object
                x-kubernetes-validations:
                - message: labelSelector cannot change once it is set; create another NodeGroup
                  rule: "!has(oldSelf.labelSelector) || (has(self.labelSelector) && self.labelSelector == oldSelf.labelSelector)"
              update:
                description: How many nodes may be out of service at once.
                properties:
                  maxConcurrent:
                    default: 1
                    description: >-
                      A number of nodes, or a percentage of the group, which is rounded down to no
                      fewer than one.
                    maximum: 100000.0
                    minimum: 1.0
                    pattern: ^[1-9][0-9]{0,5}%?$
                    x-kubernetes-int-or-string: true
                type: object
            required:
            - nodeType
            type: object
            x-kubernetes-validations:
            - message: nodeType CloudEphemeral needs cloudInstances
              rule: self.nodeType != 'CloudEphemeral' || has(self.cloudInstances)
            - message: "remove cloudInstances: a Static or CloudStatic group creates machines only beside staticInstances"
              rule: "!has(self.cloudInstances) || self.nodeType in ['CloudEphemeral', 'CloudPermanent'] || has(self.staticInstances)"
            - message: staticInstances needs nodeType Static or CloudStatic
              rule: "!has(self.staticInstances) || self.nodeType in ['Static', 'CloudStatic']"
            - message: disruptions.approvalMode RollingUpdate needs nodeType CloudEphemeral
              rule: "!has(self.disruptions) || self.disruptions.approvalMode != 'RollingUpdate' || self.nodeType == 'CloudEphemeral'"
          status:
            description: How the group stands.
            properties:
              conditionSummary:
                description: The conditions in one line.
                properties:
                  ready:
                    default: ""
                    description: True or False.
                    type: string
                  statusMessage:
                    default: ""
                    description: What is wrong, if anything is.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The aspects of the group's state, each with its cause.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      type: string
                    reason:
                      default: ""
                      description: The cause, as one CamelCase word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              desired:
                default: 0
                description: How many it should hold.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              disruption:
                description: >-
                  Set once a member has found that the target revision disturbs pods. The others
                  then do not try without leave.
                properties:
                  node:
                    description: The first node that did not finish.
                    type: string
                  patchRound:
                    description: The round of patching that failed. Another round, or none, ends the halt.
                    type: string
                  reason:
                    description: What its agent said.
                    properties:
                      code:
                        description: The cause, as one CamelCase word.
                        maxLength: 64
                        type: string
                      message:
                        description: What is in the way, and what to do about it.
                        maxLength: 1000
                        type: string
                    required:
                    - code
                    - message
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retry:
                    description: The annotation drover.dev/retry at the time. Another value ends the halt.
                    type: string
                  revision:
                    description: The revision that is held back. Another target ends the halt.
                    type: string
                  until:
                    description: "For a revision that had run well before: when the next rerun tries it again."
                    format: date-time
                    type: string
                required:
                - node
                - reason
                - revision
                type: object
                x-kubernetes-preserve-unknown-fields: true
              error:
                default: ""
                description: What is wrong with the group, if anything is.
                type: string
              halt:
                description: Why no more members are given the target revision.
                properties:
                  node:
                    description: The first node that did not finish.
                    type: string
                  patchRound:
                    description: The round of patching that failed. Another round, or none, ends the halt.
                    type: string
                  reason:
                    description: What its agent said.
                    properties:
                      code:
                        description: The cause, as one CamelCase word.
                        maxLength: 64
                        type: string
                      message:
                        description: What is in the way, and what to do about it.
                        maxLength: 1000
                        type: string
                    required:
                    - code
                    - message
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retry:
                    description: The annotation drover.dev/retry at the time. Another value ends the halt.
                    type: string
                  revision:
                    description: The revision that is held back. Another target ends the halt.
                    type: string
                  until:
                    description: "For a revision that had run well before: when the next rerun tries it again."
                    format: date-time
                    type: string
                required:
                - node
                - reason
                - revision
                type: object
                x-kubernetes-preserve-unknown-fields: true
              instances:
                default: 0
                description: Hosts and machines that the group holds, whether or not they are nodes yet.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              kubeletVersion:
                description: >-
                  That version in full. A bare minor release keeps this patch release once the
                  API server has moved on.
                type: string
              kubernetesVersion:
                description: The kubelet version of the target revision.
                type: string
              kubernetesVersionReason:
                description: Why it was chosen.
                type: string
              lastGoodRevision:
                description: The latest bundle that all members have run well.
                type: string
              lastMachineFailures:
                description: The latest machines that did not become nodes, the newest last.
                items:
                  properties:
                    at:
                      description: When.
                      format: date-time
                      type: string
                    name:
                      description: The Instance.
                      type: string
                    providerID:
                      description: Its machine, if it got one.
                      type: string
                    reason:
                      description: What went wrong.
                      properties:
                        code:
                          description: The cause, as one CamelCase word.
                          maxLength: 64
                          type: string
                        message:
                          description: What is in the way, and what to do about it.
                          maxLength: 1000
                          type: string
                      required:
                      - code
                      - message
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    zone:
                      description: Its zone.
                      type: string
                  required:
                  - at
                  - name
                  - reason
                  - zone
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              max:
                default: 0
                description: The most that it may hold.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              min:
                default: 0
                description: The fewest that it may hold.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              nodes:
                default: 0
                description: Members, and the nodes that the group only observes.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              ready:
                default: 0
                description: Members that are Ready.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              standby:
                default: 0
                description: Spare nodes that are ready.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              targetRevision:
                description: The bundle that the members should run.
                type: string
              unpatched:
                description: Members that lack the current round of patching, if there is one.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              upToDate:
                default: 0
                description: Members that run the target revision.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: NodeGroup
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 42 characters and no dot
          rule: size(self.metadata.name) <= 42 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
