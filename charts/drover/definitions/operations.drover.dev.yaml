apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: operations.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: Operation
    plural: operations
    shortNames:
    - op
    singular: operation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.cause
      name: Cause
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason.code
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Work that takes one node out of service. It starts when the Gate grants it a
          slot.
        properties:
          spec:
            description: What was asked, and by whom.
            properties:
              cancel:
                description: End a Drain or a Reboot that has not passed its drain, and uncordon the node.
                type: boolean
              cause:
                description: What led to it.
                enum:
                - Manual
                - CountLowered
                - InstanceDeleted
                - JoinTimedOut
                - HostCleaned
                - HostReused
                - Interrupted
                - NewRevision
                - Drift
                - Rerun
                - Annotation
                - Chaos
                - Patch
                - DisruptionDue
                - NotReady
                - PoweredOff
                - Condition
                - DiskFailed
                - Flapping
                - NeverReturned
                - Unrepairable
                - Unneeded
                - TooMany
                - Outdated
                - MachineLost
                type: string
              disrupts:
                description: "For an Update: it may disturb pods, so the node is drained first."
                type: boolean
              evidence:
                description: What was seen when it was asked.
                maxLength: 1000
                type: string
              force:
                description: Delete the pods that a PodDisruptionBudget or an opt-out would keep.
                type: boolean
              joinID:
                description: The join ID on the node's Host.
                maxLength: 64
                type: string
              node:
                description: The node's name.
                maxLength: 253
                minLength: 1
                type: string
              nodeUID:
                description: The Node's UID, for a node that has no Host.
                maxLength: 64
                type: string
              replace:
                description: "For a Retire: another node takes its place first."
                type: boolean
              requestedBy:
                description: Who asked.
                maxLength: 512
                type: string
              revision:
                description: For an Update, the revision.
                maxLength: 63
                type: string
              skipCleanup:
                description: Remove the node without touching its host.
                type: boolean
              skipDrain:
                description: Reboot or disrupt the node with its pods on it.
                type: boolean
              type:
                description: >-
                  The work. Retire drains the node, cleans its host or deletes its machine, and
                  removes it. Update has its agent apply a revision. Drain empties it and leaves it
                  cordoned. Reboot drains it, reboots it and puts it back. Repair reboots a sick
                  node, and gives it up if that does not help.
                enum:
                - Retire
                - Update
                - Drain
                - Reboot
                - Repair
                type: string
            required:
            - cause
            - node
            - requestedBy
            - type
            type: object
            x-kubernetes-validations:
            - message: set joinID or nodeUID, so that a later node of the same name is safe
              rule: has(self.joinID) || has(self.nodeUID)
            - message: an Operation's type cannot change
              rule: self.type == oldSelf.type
            - message: an Operation cannot move to another node
              rule: "self.node == oldSelf.node && (has(oldSelf.joinID) ? has(self.joinID) && self.joinID == oldSelf.joinID : !has(self.joinID)) && (has(oldSelf.nodeUID) ? has(self.nodeUID) && self.nodeUID == oldSelf.nodeUID : !has(self.nodeUID))"
          status:
            description: How far the work has come.
            properties:
              outcome:
                description: "While Concluding: how it ends once its last hook has run."
                properties:
                  phase:
                    description: The last phase.
                    enum:
                    - Waiting
                    - Preparing
                    - Draining
                    - Drained
                    - Updating
                    - Rebooting
                    - Replacing
                    - Verifying
                    - Soaking
                    - Concluding
                    - Cleaning
                    - Removing
                    - Succeeded
                    - Cancelled
                    - Refused
                    - Failed
                    type: string
                  reason:
                    description: Why.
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
                required:
                - phase
                - reason
                type: object
              phase:
                default: Waiting
                description: The current step, or the outcome.
                enum:
                - Waiting
                - Preparing
                - Draining
                - Drained
                - Updating
                - Rebooting
                - Replacing
                - Verifying
                - Soaking
                - Concluding
                - Cleaning
                - Removing
                - Succeeded
                - Cancelled
                - Refused
                - Failed
                type: string
              reason:
                description: What it waits for, or why it ended as it did.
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
              recovery:
                description: "For chaos: how long things took to come back."
                properties:
                  nodeSeconds:
                    description: >-
                      From the order to reboot until the node and its DaemonSet pods were Ready, or
                      from a deletion until the group was whole.
                    format: int64
                    type: integer
                  readyBefore:
                    additionalProperties:
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                    description: >-
                      By UID, how many Ready pods each controller with a pod on the node had before
                      the drain.
                    type: object
                  workloadSeconds:
                    description: >-
                      From the start of the drain until each of those controllers had as many Ready
                      pods again.
                    format: int64
                    type: integer
                type: object
              repair:
                description: "For a repair, and a reboot of a node that is down: what was found and tried."
                properties:
                  diagnosis:
                    description: "What was last found to be wrong: PoweredOff, KubeletDown, Unhealthy, DiskFailed, Hung, Partitioned or Unreachable."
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
                  examinedSince:
                    description: Set while the host is asked how it is.
                    format: date-time
                    type: string
                  fencedAt:
                    description: When the host was first confirmed off, and so could be declared out of service.
                    format: date-time
                    type: string
                  reboots:
                    description: Each is stored before it is ordered.
                    items:
                      properties:
                        at:
                          description: When it was decided.
                          format: date-time
                          type: string
                        bootID:
                          description: The boot that is to end.
                          type: string
                        confirmedAt:
                          description: When the host took the order over SSH, or its BMC confirmed that it is off.
                          format: date-time
                          type: string
                        failure:
                          description: Why it did not help.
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
                        means:
                          description: Who carries it out.
                          enum:
                          - Agent
                          - SSH
                          - BMC
                          - Cloud
                          type: string
                        nodeBootID:
                          description: The boot in which the kubelet had last reported, which may be an earlier one.
                          type: string
                        onAt:
                          description: When it was decided to switch the host on again.
                          format: date-time
                          type: string
                        trigger:
                          description: The diagnosis that led to it.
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
                      required:
                      - at
                      - bootID
                      - means
                      - nodeBootID
                      - trigger
                      type: object
                    type: array
                  rebootsForbidden:
                    description: The node was given up because enable_rebooting_node was off.
                    type: boolean
                  switchedOffAt:
                    description: When it was decided to switch the host off for good, so that its pods can move.
                    format: date-time
                    type: string
                type: object
              steps:
                description: When each phase began.
                items:
                  properties:
                    phase:
                      description: The phase.
                      enum:
                      - Waiting
                      - Preparing
                      - Draining
                      - Drained
                      - Updating
                      - Rebooting
                      - Replacing
                      - Verifying
                      - Soaking
                      - Concluding
                      - Cleaning
                      - Removing
                      - Succeeded
                      - Cancelled
                      - Refused
                      - Failed
                      type: string
                    startedAt:
                      description: When it began.
                      format: date-time
                      type: string
                  required:
                  - phase
                  - startedAt
                  type: object
                type: array
              uncleaned:
                description: Why the host was not cleaned, if it was not.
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
            type: object
        required:
        - spec
        title: Operation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
