apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: instances.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: Instance
    plural: instances
    singular: instance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.currentStatus.phase
      name: Status
      type: string
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .spec.zone
      name: Zone
      type: string
    - jsonPath: .status.machine.id
      name: Machine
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
          A cloud machine, named after its Node. drover writes it; to remove the machine,
          use `drover retire`.
        properties:
          spec:
            description: What was ordered.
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
          status:
            description: How the machine stands.
            properties:
              currentStatus:
                description: Its phase.
                properties:
                  lastUpdateTime:
                    description: When the phase began.
                    format: date-time
                    type: string
                  phase:
                    description: >-
                      Pending until the cloud has the machine, Joining until its node takes pods,
                      then Running. Deleting has no way back. Gone has no machine, nor has Failed, which
                      stays for a while to keep its zone from being tried at once.
                    enum:
                    - Pending
                    - Joining
                    - Running
                    - Deleting
                    - Gone
                    - Failed
                    type: string
                required:
                - lastUpdateTime
                - phase
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failure:
                description: Why it never became a node.
                properties:
                  at:
                    description: When.
                    format: date-time
                    type: string
                  inputs:
                    description: >-
                      A digest of the class, the provider and its Secret at the time. A change to
                      them ends the back-off.
                    type: string
                  reason:
                    description: The cause.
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
                required:
                - at
                - inputs
                - reason
                type: object
                x-kubernetes-preserve-unknown-fields: true
              machine:
                description: The machine, once the cloud has named it.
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
                x-kubernetes-preserve-unknown-fields: true
              nodeRef:
                description: Its Node, once that takes pods.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              reason:
                description: What it waits for.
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
              seenWith:
                description: >-
                  A digest of the CloudProvider and its Secret with which the cloud has shown the
                  machine.
                type: string
              unneededSince:
                description: Since when its pods have fitted on other nodes.
                format: date-time
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Instance
        type: object
    served: true
    storage: true
    subresources:
      status: {}
