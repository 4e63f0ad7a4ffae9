apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: openstackinstanceclasses.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: OpenStackInstanceClass
    plural: openstackinstanceclasses
    singular: openstackinstanceclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.flavorName
      name: Flavor
      type: string
    - jsonPath: .spec.imageName
      name: Image
      type: string
    - jsonPath: .status.conditions[?(@.type=='Effective')].status
      name: Effective
      type: string
    - jsonPath: .status.nodeGroupConsumers
      name: Node Groups
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: An OpenStack machine type for a NodeGroup's cloudInstances.
        properties:
          spec:
            description: The machine.
            properties:
              additionalNetworks:
                description: More networks for the machines.
                items:
                  maxLength: 255
                  type: string
                maxItems: 64
                type: array
              additionalSecurityGroups:
                description: More security groups for the machines.
                items:
                  maxLength: 255
                  type: string
                maxItems: 64
                type: array
              additionalTags:
                additionalProperties:
                  type: string
                description: More tags for the machines.
                maxProperties: 128
                type: object
              capacity:
                description: The size of one machine, for a group that has none to measure.
                properties:
                  cpu:
                    description: CPUs, such as 4 or 3500m.
                    maxLength: 20
                    minimum: 0.0
                    pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Memory, such as 16Gi.
                    maxLength: 20
                    minimum: 0.0
                    pattern: ^[0-9]+([.][0-9]+)?([KMGTPE]i|[mkMGTPE])?$
                    x-kubernetes-int-or-string: true
                required:
                - cpu
                - memory
                type: object
              flavorName:
                description: The flavor, such as m1.medium.
                maxLength: 255
                minLength: 1
                type: string
              imageName:
                description: The machine image.
                maxLength: 255
                type: string
              mainNetwork:
                description: The network of the default route.
                maxLength: 255
                type: string
              rootDiskSize:
                description: The size of a root volume, in GB. Unset, the flavor's own disk is used.
                format: int32
                maximum: 65536.0
                minimum: 0.0
                type: integer
            required:
            - flavorName
            type: object
          status:
            description: Who uses the class, and what its machines are like.
            properties:
              conditions:
                description: "`Effective` is False while no machine can be made of it, and says why."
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
              measured:
                description: The size is that of a real node.
                type: boolean
              nodeGroupConsumers:
                description: The NodeGroups that name it.
                items:
                  type: string
                type: array
              size:
                description: One machine, as its cloud describes it or as one was measured.
                properties:
                  architecture:
                    default: ""
                    description: amd64 or arm64.
                    type: string
                  cpuThousandths:
                    default: 0
                    description: Thousandths of a CPU.
                    format: int64
                    minimum: 0.0
                    type: integer
                  memoryBytes:
                    default: 0
                    description: Memory.
                    format: int64
                    minimum: 0.0
                    type: integer
                  resources:
                    additionalProperties:
                      format: int64
                      minimum: 0.0
                      type: integer
                    description: Extended resources, such as nvidia.com/gpu.
                    type: object
                  storageBytes:
                    default: 0
                    description: The root disk. Zero is unknown.
                    format: int64
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sizeOf:
                description: A digest of the spec that the size belongs to.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: OpenStackInstanceClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha1
    served: true
    storage: false
    subresources:
      status: {}
