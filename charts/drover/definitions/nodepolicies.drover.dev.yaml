apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: nodepolicies.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: NodePolicy
    plural: nodepolicies
    singular: nodepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeGroups
      name: NodeGroups
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=='Effective')].status
      name: Effective
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Settings for the hosts of some groups. A policy that names a group beats one
          for '*', field by field.
        properties:
          spec:
            description: The settings, and where they apply.
            properties:
              adopt:
                description: >-
                  Selects nodes that are in no group, now and later. They are only observed,
                  unless this very policy says Active.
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
              budget:
                description: How many nodes may be out of service.
                properties:
                  maxUnavailable:
                    description: >-
                      A number of nodes, or a percentage of the group. The default is the NodeGroup's
                      update.maxConcurrent.
                    maximum: 100000.0
                    minimum: 1.0
                    pattern: ^[1-9][0-9]{0,5}%?$
                    x-kubernetes-int-or-string: true
                  oneAtATimeBy:
                    description: >-
                      A node label, such as topology.kubernetes.io/zone. All nodes that are out of
                      service must share its value.
                    maxLength: 317
                    minLength: 1
                    type: string
                type: object
              checks:
                description: What must be clear before work starts on a node that is in service.
                items:
                  properties:
                    query:
                      description: PromQL that returns no series while all is well.
                      maxLength: 2000
                      minLength: 1
                      type: string
                    url:
                      description: A Prometheus server, such as http://prometheus.monitoring:9090.
                      maxLength: 512
                      pattern: ^https?://[^\s@?#]+$
                      type: string
                  required:
                  - query
                  - url
                  type: object
                maxItems: 8
                type: array
              containerd:
                description: Which containerd is installed.
                properties:
                  package:
                    description: >-
                      The package, such as containerd.io from Docker's repository. The default is
                      containerd.
                    maxLength: 128
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9+])?$
                    type: string
                  version:
                    description: >-
                      The start of the package's version, such as "1.7" or "2.1.4" (in quotes).
                      Changing it is a disruption. Unset, a host keeps the version that it has.
                    maxLength: 64
                    pattern: ^[0-9][-A-Za-z0-9.+~:]*$
                    type: string
                type: object
              drain:
                description: How pods are moved off a node.
                properties:
                  onTimeout:
                    description: "After nodeDrainTimeoutSecond: Wait, the default, or Force, which deletes the pods whatever their budgets say."
                    enum:
                    - Wait
                    - Force
                    type: string
                  surge:
                    description: >-
                      Have a Deployment's new pod Ready before its old one is evicted. The default is
                      false.
                    type: boolean
                type: object
              hooks:
                description: Jobs around each disruptive update and reboot.
                properties:
                  afterReturn:
                    description: >-
                      One whose Job must complete afterwards, also if the work failed or was
                      cancelled.
                    maxLength: 116
                    pattern: ^[a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*$
                    type: string
                  beforeDrain:
                    description: >-
                      A CronJob, as NAMESPACE/NAME, whose Job must complete before a node is
                      disrupted.
                    maxLength: 116
                    pattern: ^[a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*$
                    type: string
                type: object
              kubelet:
                description: Settings of the kubelet, under its own names.
                properties:
                  evictionHard:
                    additionalProperties:
                      maxLength: 20
                      minimum: 0.0
                      pattern: ^([0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]+)?)%)$
                      x-kubernetes-int-or-string: true
                    description: >-
                      By signal, the quantity or percentage below which pods are killed at once.
                      Other signals keep the kubelet's defaults; 0% switches one off.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be one of memory.available, allocatableMemory.available,
                        nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree,
                        containerfs.available, containerfs.inodesFree, pid.available
                      messageExpression: "'%s: a key must be one of memory.available, allocatableMemory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree, containerfs.available, containerfs.inodesFree, pid.available'.format([self.filter(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))[0]])"
                      rule: "!self.exists(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))"
                  evictionMaxPodGracePeriod:
                    description: The most seconds that a pod gets to stop in a soft eviction. The default is 90.
                    format: int32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  evictionMinimumReclaim:
                    additionalProperties:
                      maxLength: 20
                      minimum: 0.0
                      pattern: ^([0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]+)?)%)$
                      x-kubernetes-int-or-string: true
                    description: By signal, how far beyond its threshold an eviction goes on.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be one of memory.available, allocatableMemory.available,
                        nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree,
                        containerfs.available, containerfs.inodesFree, pid.available
                      messageExpression: "'%s: a key must be one of memory.available, allocatableMemory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree, containerfs.available, containerfs.inodesFree, pid.available'.format([self.filter(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))[0]])"
                      rule: "!self.exists(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))"
                  evictionPressureTransitionPeriod:
                    description: How long a pressure condition outlasts the pressure. The default is 5m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  evictionSoft:
                    additionalProperties:
                      maxLength: 20
                      minimum: 0.0
                      pattern: ^([0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?|(100|[0-9]{1,2}([.][0-9]+)?)%)$
                      x-kubernetes-int-or-string: true
                    description: >-
                      By signal, the quantity or percentage below which pods are stopped after the
                      grace period.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be one of memory.available, allocatableMemory.available,
                        nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree,
                        containerfs.available, containerfs.inodesFree, pid.available
                      messageExpression: "'%s: a key must be one of memory.available, allocatableMemory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree, containerfs.available, containerfs.inodesFree, pid.available'.format([self.filter(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))[0]])"
                      rule: "!self.exists(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))"
                  evictionSoftGracePeriod:
                    additionalProperties:
                      maxLength: 32
                      pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                      type: string
                    description: >-
                      By signal, how long a soft threshold must be crossed, such as 1m30s. Each soft
                      threshold needs one.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be one of memory.available, allocatableMemory.available,
                        nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree,
                        containerfs.available, containerfs.inodesFree, pid.available
                      messageExpression: "'%s: a key must be one of memory.available, allocatableMemory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree, containerfs.available, containerfs.inodesFree, pid.available'.format([self.filter(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))[0]])"
                      rule: "!self.exists(key, !(key in ['memory.available', 'allocatableMemory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'containerfs.available', 'containerfs.inodesFree', 'pid.available']))"
                  kubeReserved:
                    additionalProperties:
                      maxLength: 20
                      minimum: 0.0
                      pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                      x-kubernetes-int-or-string: true
                    description: What is kept from pods for the kubelet and the runtime.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: a key must be one of cpu, memory, ephemeral-storage, pid
                      messageExpression: "'%s: a key must be one of cpu, memory, ephemeral-storage, pid'.format([self.filter(key, !(key in ['cpu', 'memory', 'ephemeral-storage', 'pid']))[0]])"
                      rule: "!self.exists(key, !(key in ['cpu', 'memory', 'ephemeral-storage', 'pid']))"
                  nodeStatusReportFrequency:
                    description: How often it sends a status that has not changed. The default is 5m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  nodeStatusUpdateFrequency:
                    description: How often the kubelet checks the node's status. The default is 10s.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  systemReserved:
                    additionalProperties:
                      maxLength: 20
                      minimum: 0.0
                      pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                      x-kubernetes-int-or-string: true
                    description: >-
                      What is kept from pods for the system. Each resource replaces that of the
                      NodeGroup's resourceReservation.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: a key must be one of cpu, memory, ephemeral-storage, pid
                      messageExpression: "'%s: a key must be one of cpu, memory, ephemeral-storage, pid'.format([self.filter(key, !(key in ['cpu', 'memory', 'ephemeral-storage', 'pid']))[0]])"
                      rule: "!self.exists(key, !(key in ['cpu', 'memory', 'ephemeral-storage', 'pid']))"
                type: object
                x-kubernetes-validations:
                - message: "the kubelet would not start: give each signal of evictionSoft an entry in evictionSoftGracePeriod"
                  rule: "!has(self.evictionSoft) || (has(self.evictionSoftGracePeriod) && self.evictionSoft.all(it, it in self.evictionSoftGracePeriod))"
              mode:
                description: >-
                  Active, the default, or Observe, in which drover starts no work on the groups
                  and only reports.
                enum:
                - Active
                - Observe
                type: string
              nodeGroups:
                description: The NodeGroups that it is for; '*' is all of them.
                items:
                  maxLength: 42
                  pattern: ^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              os:
                description: Settings of the operating system.
                properties:
                  modules:
                    description: Kernel modules to load, now and at each boot.
                    items:
                      maxLength: 56
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_]*$
                      type: string
                    maxItems: 128
                    type: array
                  packages:
                    description: >-
                      Packages to install from the host's own sources. One that leaves the list stays
                      installed.
                    items:
                      maxLength: 128
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9+])?$
                      type: string
                    maxItems: 256
                    type: array
                  sysctls:
                    additionalProperties:
                      maxLength: 255
                      pattern: ^[!-~]([ -~]*[!-~])?$
                      x-kubernetes-int-or-string: true
                    description: "Kernel settings, such as vm.max_map_count: 262144. One that leaves the map keeps its value until a reboot."
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: a key must look like net.core.somaxconn
                      messageExpression: "'%s: a key must look like net.core.somaxconn'.format([self.filter(key, !key.matches('^[a-z0-9_]+([.][-A-Za-z0-9_]+)+$'))[0]])"
                      rule: "!self.exists(key, !key.matches('^[a-z0-9_]+([.][-A-Za-z0-9_]+)+$'))"
                  updates:
                    description: Package and kernel updates, through the gate. Unset, hosts get none.
                    properties:
                      every:
                        description: The time between rounds, such as 168h; at least 1h.
                        maxLength: 32
                        pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                        type: string
                      packages:
                        description: The packages to upgrade. Unset, all but the runtime's and Kubernetes' own.
                        items:
                          maxLength: 128
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.+]*[A-Za-z0-9+])?$
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                      request:
                        description: Any text, such as a date. Each new value starts a round now.
                        maxLength: 128
                        minLength: 1
                        type: string
                    type: object
                type: object
              repair:
                description: When and how sick nodes are mended.
                properties:
                  after:
                    description: How long a node may be NotReady before it is rebooted. The default is 3m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  askPowerAfter:
                    description: >-
                      How long a node's Lease may be silent before its BMC is asked for the power
                      state. The default is 15s.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  conditions:
                    description: Node conditions that call for a repair, such as those of node-problem-detector.
                    items:
                      properties:
                        after:
                          description: How long it must hold. The default is the policy's after.
                          maxLength: 32
                          pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                          type: string
                        reboot:
                          description: "False for what no reboot mends: the node is given up at once."
                          type: boolean
                        status:
                          description: "\"True\", \"False\" or \"Unknown\", in quotes."
                          maxLength: 7
                          pattern: ^(True|False|Unknown)$
                          type: string
                        type:
                          description: The condition's type, such as KernelDeadlock.
                          maxLength: 316
                          minLength: 1
                          type: string
                      required:
                      - status
                      - type
                      type: object
                    maxItems: 32
                    type: array
                  coolDown:
                    description: How long work stays frozen after a storm or a burst. The default is 5m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  enabled:
                    description: Unset, only nodes that drover joined or created are repaired.
                    type: boolean
                  fence:
                    description: >-
                      Once a host is confirmed off, delete its pods and let their volumes move. The
                      default is false.
                    type: boolean
                  flapWindow:
                    description: See flaps. The default is 30m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  flaps:
                    description: >-
                      A node that fails and recovers by itself this often within flapWindow is
                      repaired. The default is 4; 0 is never.
                    format: int32
                    maximum: 50.0
                    minimum: 0.0
                    type: integer
                  freezeAbove:
                    description: >-
                      Three or more failures that are over this share of a group, a zone or the
                      cluster are a storm. The default is 33%.
                    maxLength: 4
                    pattern: ^(100|[0-9]{1,2})%$
                    type: string
                  maxConcurrent:
                    description: >-
                      How many nodes that are down are worked on at once. The default is 10%, and a
                      percentage gives at least two.
                    maximum: 100000.0
                    minimum: 1.0
                    pattern: ^[1-9][0-9]{0,5}%?$
                    x-kubernetes-int-or-string: true
                  maxReboots:
                    description: How often it is rebooted before it is given up. The default is 3.
                    format: int32
                    maximum: 10.0
                    minimum: 0.0
                    type: integer
                  rebootMemory:
                    description: >-
                      How long a reboot counts towards maxReboots after its repair has ended. The
                      default is 1h.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  rebootTimeout:
                    description: How long a reboot may take. The default is 20m, and 5m for cloud machines.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  removeAfter:
                    description: >-
                      How long a node that was given up stays in the cluster. The default is 60m, and
                      15m where the group autoscales.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  restartAfter:
                    description: >-
                      How long a kubelet or containerd may hang before the agent restarts it. The
                      default is 15s; 0s restarts nothing.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              rollout:
                description: The pace of updates.
                properties:
                  soak:
                    description: >-
                      How long an updated node must stay Ready before the next starts. The default is
                      0s.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  timeZone:
                    description: >-
                      The time zone of the NodeGroup's windows, such as Europe/Berlin. The default is
                      UTC.
                    maxLength: 64
                    minLength: 1
                    type: string
                type: object
              scaleDown:
                description: When a group that autoscales gives machines back.
                properties:
                  after:
                    description: How long it must be so, with room for its pods elsewhere. The default is 5m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  afterGrowth:
                    description: How long the group keeps all its nodes after it has grown. The default is 15m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  belowPercent:
                    description: >-
                      A node is underused while its pods ask for less than this percentage of both
                      its CPU and its memory. The default is 60, and 0 keeps every node.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                type: object
              scripts:
                description: How NodeGroupConfigurations are run.
                properties:
                  rerunEvery:
                    description: How often scripts run again. The default is 4h, and 0s is never.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  timeout:
                    description: >-
                      How long one script may run before it is killed and has failed. The default is
                      10m.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              takeOver:
                description: >-
                  The built-in steps that also run on nodes that drover did not join. Each is off
                  unless it is true.
                properties:
                  apiBalancer:
                    description: nginx on loopback, between the kubelet and the API servers.
                    type: boolean
                  kubelet:
                    description: >-
                      The kubelet's program. It keeps its flags, configuration and static pods;
                      spec.kubelet is laid over them.
                    type: boolean
                  os:
                    description: >-
                      Modules, sysctls, packages, the journal, the proxy and CAs; and switching swap
                      and automatic updates off.
                    type: boolean
                  runtime:
                    description: >-
                      containerd's package and configuration. Changing this drains and reboots each
                      node.
                    type: boolean
                type: object
            required:
            - nodeGroups
            type: object
            x-kubernetes-validations:
            - message: "a node is adopted into one group: with adopt, name exactly one in nodeGroups"
              rule: "!has(self.adopt) || (size(self.nodeGroups) == 1 && self.nodeGroups[0] != '*')"
          status:
            description: The status of a kind that has nothing else to report.
            properties:
              conditions:
                description: "`Effective` is False while drover does not act on all of the object, and says why."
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
                type: array
            type: object
        required:
        - spec
        title: NodePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
