apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: externalinstanceclasses.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: ExternalInstanceClass
    plural: externalinstanceclasses
    singular: externalinstanceclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.nodeGroupConsumers
      name: Node Groups
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A machine type of a plug-in cloud, for a NodeGroup's cloudInstances.
        properties:
          spec:
            description: The machine.
            properties:
              capacity:
                description: The size of one machine. Unset, the plug-in is asked.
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
              parameters:
                additionalProperties:
                  type: string
                description: Passed to the plug-in as they are.
                maxProperties: 64
                type: object
              type:
                description: The machine type, as the plug-in knows it.
                maxLength: 63
                minLength: 1
                type: string
            required:
            - type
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
              sizeOf:
                description: A digest of the spec that the size belongs to.
                type: string
            type: object
        required:
        - spec
        title: ExternalInstanceClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
