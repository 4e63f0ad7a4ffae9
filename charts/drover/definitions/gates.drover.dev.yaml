apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: gates.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: Gate
    plural: gates
    singular: gate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.leader.identity
      name: Leader
      type: string
    - jsonPath: .spec.leader.epoch
      name: Epoch
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Every slot in use. There is one Gate, named default; drover writes it, and
          GitOps must not.
        properties:
          spec:
            description: What is granted now.
            properties:
              excused:
                additionalProperties:
                  description: Who ordered something, and when.
                  properties:
                    at:
                      description: When.
                      format: date-time
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$
                      type: string
                    by:
                      description: The user.
                      maxLength: 512
                      type: string
                    reason:
                      description: Why, in their words.
                      maxLength: 200
                      type: string
                  required:
                  - at
                  - by
                  type: object
                description: "By node: it is out of service, and counts against no budget until it is back."
                type: object
              freezes:
                description: Storms, bursts and outages, and the cool-downs after them.
                items:
                  description: >-
                    Stops automatic disruptions of the nodes that match all its fields. With none
                    set, that is every node.
                  properties:
                    domain:
                      description: A node label, as KEY=VALUE.
                      type: string
                    group:
                      description: A NodeGroup.
                      type: string
                    lostFrom:
                      description: The nodes that have not been Ready since a moment between this and lostUntil.
                      format: date-time
                      type: string
                    lostUntil:
                      description: See lostFrom.
                      format: date-time
                      type: string
                    reason:
                      description: Its cause.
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
                    until:
                      description: "Once the cause has passed: the end of the cool-down."
                      format: date-time
                      type: string
                  required:
                  - reason
                  type: object
                type: array
              holds:
                additionalProperties:
                  description: Who ordered something, and when.
                  properties:
                    at:
                      description: When.
                      format: date-time
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$
                      type: string
                    by:
                      description: The user.
                      maxLength: 512
                      type: string
                    reason:
                      description: Why, in their words.
                      maxLength: 200
                      type: string
                  required:
                  - at
                  - by
                  type: object
                description: "By node: drover starts no work on it."
                type: object
              lastOrder:
                default: 0
                description: >-
                  The number of the latest order. A machine with a higher one shows that etcd was
                  restored.
                format: int64
                type: integer
              leader:
                description: >-
                  The controller that may act. It writes itself here before it reads anything
                  else.
                properties:
                  epoch:
                    description: Rises with every term.
                    format: int64
                    type: integer
                  identity:
                    description: Who it is.
                    type: string
                required:
                - epoch
                - identity
                type: object
              orders:
                description: Cloud machines that are decided on, until their Instances exist.
                items:
                  properties:
                    name:
                      description: The Instance's name.
                      type: string
                    spec:
                      description: Its spec.
                      properties:
                        cause:
                          default: ""
                          description: Why it was ordered.
                          type: string
                        classReference:
                          description: The instance class.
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
                        epoch:
                          default: 0
                          description: >-
                            The term of the leader that ordered it. Only that one can know that the cloud
                            has not been asked yet.
                          format: int64
                          type: integer
                        failures:
                          default: 0
                          description: How many orders for this zone had failed in a row.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                        foreign:
                          description: Someone else made the machine, so drover never deletes it.
                          type: boolean
                        group:
                          default: ""
                          description: The NodeGroup.
                          type: string
                        machine:
                          description: "Set for a machine that exists already: one that someone else made, or whose Instance was lost."
                          properties:
                            id:
                              description: The cloud's own ID, which is never used again.
                              type: string
                            providerID:
                              description: The same, as a cloud-controller-manager writes it on a Node.
                              type: string
                            zone:
                              default: ""
                              description: Its zone. Empty while the cloud has not chosen.
                              type: string
                          required:
                          - id
                          - providerID
                          type: object
                        nodeUID:
                          description: "For a foreign machine: the UID of its Node."
                          type: string
                        provider:
                          default: ""
                          description: The CloudProvider.
                          type: string
                        replaces:
                          description: The node whose place it takes.
                          type: string
                        serial:
                          default: 0
                          description: The number of its order in the Gate.
                          format: int64
                          type: integer
                        template:
                          default: ""
                          description: >-
                            A digest of all that the machine is made from. When its group has another, it
                            is replaced.
                          type: string
                        type:
                          default: ""
                          description: The machine type.
                          type: string
                        zone:
                          default: ""
                          description: The zone.
                          type: string
                      type: object
                  required:
                  - name
                  - spec
                  type: object
                type: array
              pause:
                description: While this is set, no work starts on any node and no drain goes on.
                properties:
                  at:
                    description: When.
                    format: date-time
                    pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$
                    type: string
                  by:
                    description: The user.
                    maxLength: 512
                    type: string
                  reason:
                    description: Why, in their words.
                    maxLength: 200
                    type: string
                required:
                - at
                - by
                type: object
              reservations:
                description: StaticInstances that are promised to a group, until their own status says so.
                items:
                  properties:
                    group:
                      description: The NodeGroup.
                      type: string
                    instance:
                      description: The StaticInstance.
                      type: string
                    instanceVersion:
                      description: >-
                        Its resourceVersion when it was chosen. The claim is written on this version or
                        not at all.
                      type: string
                    joinID:
                      description: The join ID that the claim will carry.
                      type: string
                  required:
                  - group
                  - instance
                  - instanceVersion
                  - joinID
                  type: object
                type: array
              restore:
                description: What differs after a restore of etcd.
                properties:
                  machines:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: >-
                      By CloudProvider, the machines that have no record. No other is deleted as an
                      orphan.
                    type: object
                  resumedAt:
                    description: When the controller saw that the pause had ended.
                    format: date-time
                    type: string
                  users:
                    description: NodeUsers with access that hosts refuse until the resume.
                    items:
                      type: string
                    type: array
                type: object
              slots:
                description: The nodes that may be taken out of service.
                items:
                  properties:
                    group:
                      description: Its NodeGroup.
                      type: string
                    node:
                      description: The node.
                      type: string
                    operation:
                      description: The Operation that holds the slot.
                      type: string
                    pool:
                      description: "The limit that the slot draws on: Repair for a node that was already down, else Budget."
                      enum:
                      - Budget
                      - Repair
                      type: string
                  required:
                  - group
                  - node
                  - operation
                  - pool
                  type: object
                type: array
              unlistedAfter:
                additionalProperties:
                  format: int64
                  type: integer
                description: "For each CloudProvider that has not been listed since: what `lastOrder` was when more was ordered. A machine with a higher number and no Instance then still shows that etcd was restored."
                type: object
            required:
            - leader
            type: object
        required:
        - spec
        title: Gate
        type: object
        x-kubernetes-validations:
        - message: the one Gate must be named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
