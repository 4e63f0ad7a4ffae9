apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: awsinstanceclasses.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: AWSInstanceClass
    plural: awsinstanceclasses
    singular: awsinstanceclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.instanceType
      name: Type
      type: string
    - jsonPath: .spec.spot
      name: Spot
      type: boolean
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
        description: An EC2 machine type for a NodeGroup's cloudInstances.
        properties:
          spec:
            description: The machine.
            properties:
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
                maxProperties: 50
                type: object
              ami:
                description: The ID of the machine image.
                maxLength: 255
                type: string
              capacity:
                description: "Deprecated: the size of one machine."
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
              diskSizeGb:
                default: 20
                description: The root disk's size, in GiB.
                format: int32
                maximum: 65536.0
                minimum: 1.0
                type: integer
              diskType:
                default: gp2
                description: The root disk's EBS type.
                enum:
                - gp3
                - gp2
                - io2
                - io1
                - st1
                - sc1
                type: string
              instanceType:
                description: The EC2 instance type, such as m5a.xlarge.
                maxLength: 63
                minLength: 1
                type: string
              iops:
                description: The root disk's I/O operations per second, as a number in quotes.
                pattern: ^[0-9]{1,7}$
                type: string
              spot:
                default: false
                description: Whether the machines are spot instances.
                type: boolean
            required:
            - instanceType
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
        title: AwsInstanceClass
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
