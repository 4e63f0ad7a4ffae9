apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: nodegroupconfigurations.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: NodeGroupConfiguration
    plural: nodegroupconfigurations
    shortNames:
    - ngc
    singular: nodegroupconfiguration
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .spec.nodeGroups
      name: NodeGroups
      type: string
    - jsonPath: .spec.bundles
      name: Bundle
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
        description: A script that runs as root on the hosts of some groups.
        properties:
          spec:
            description: The script, and where it applies.
            properties:
              bundles:
                description: >-
                  The operating systems that it is for, such as ubuntu-lts, debian or centos; '*'
                  is all of them.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              content:
                description: A bash script, as a Go template.
                maxLength: 1048576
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
              weight:
                default: 100
                description: "Its place in the order: lower weights come first."
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
            required:
            - bundles
            - content
            - nodeGroups
            type: object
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
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: NodeGroupConfiguration
        type: object
    served: true
    storage: true
    subresources:
      status: {}
