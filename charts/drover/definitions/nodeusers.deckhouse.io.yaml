apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: nodeusers.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: NodeUser
    plural: nodeusers
    singular: nodeuser
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.uid
      name: Uid
      type: integer
    - jsonPath: .spec.isSudoer
      name: IsSudoer
      type: boolean
    - jsonPath: .spec.extraGroups
      name: ExtraGroups
      type: string
    - jsonPath: .spec.nodeGroups
      name: NodeGroups
      type: string
    - jsonPath: .status.conditions[?(@.type=='Effective')].status
      name: Effective
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A login on hosts, named after the object.
        properties:
          spec:
            description: The account.
            properties:
              extraGroups:
                description: More system groups for the user.
                items:
                  maxLength: 32
                  pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                  type: string
                maxItems: 64
                type: array
              isSudoer:
                default: false
                description: Whether the user may run sudo, with the password.
                type: boolean
              nodeGroups:
                default:
                - "*"
                description: The NodeGroups whose hosts have the account; '*' is all of them.
                items:
                  maxLength: 42
                  pattern: ^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 256
                type: array
              passwordHash:
                description: The password as /etc/shadow holds it; `openssl passwd -6` makes one.
                maxLength: 1024
                type: string
              sshPublicKey:
                description: "Deprecated: one public key. Use sshPublicKeys."
                maxLength: 16384
                minLength: 1
                type: string
              sshPublicKeys:
                description: Public keys, each a line of authorized_keys.
                items:
                  maxLength: 16384
                  minLength: 1
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              uid:
                description: The user ID.
                format: int64
                maximum: 4294967294.0
                minimum: 1001.0
                type: integer
            required:
            - uid
            type: object
            x-kubernetes-validations:
            - message: set exactly one of sshPublicKeys and sshPublicKey
              rule: has(self.sshPublicKey) != has(self.sshPublicKeys)
          status:
            description: How the account stands on the hosts.
            properties:
              conditions:
                description: "`Effective` is False while a part of the account is refused, or a host reports an error."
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
              errors:
                additionalProperties:
                  type: string
                description: By node, why the account is not as declared there. It lists at most 16 nodes.
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: NodeUser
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
