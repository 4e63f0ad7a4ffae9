apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: sshcredentials.deckhouse.io
spec:
  group: deckhouse.io
  names:
    kind: SSHCredentials
    plural: sshcredentials
    singular: sshcredentials
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.sshPort
      name: Port
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: How to log in to the hosts of the StaticInstances that name it.
        properties:
          spec:
            description: The login. The password serves sudo, and SSH too when there is no key.
            properties:
              jumpHost:
                description: A host to connect through.
                properties:
                  address:
                    description: Its IPv4 address, IPv6 address or DNS name.
                    maxLength: 253
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*)|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$
                    type: string
                  credentialsRef:
                    description: Other SSHCredentials whose user, key and password log in to it. Unset, these do.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  hostKey:
                    description: >-
                      Its public host key, or that key's SHA256 fingerprint. Unset, the key is pinned
                      at first contact.
                    maxLength: 4096
                    pattern: >-
                      ^\s*(SHA256:[A-Za-z0-9+/]{43}=?|(ssh|ecdsa)-[-a-z0-9]+ +[A-Za-z0-9+/=]+(
                      .*)?)\s*$
                    type: string
                  port:
                    default: 22
                    description: Its SSH port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - address
                type: object
              privateSSHKey:
                description: A private key in OpenSSH or PEM form, as it is or in base64.
                type: string
              secretRef:
                description: >-
                  A Secret in drover-system with any of the keys ssh-privatekey, passphrase and
                  password. Inline values win.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              sshExtraArgs:
                description: Has no effect, because drover runs no ssh program. Use sshPort and jumpHost.
                type: string
              sshPort:
                default: 22
                description: The SSH port.
                format: int32
                maximum: 65535.0
                minimum: 1.0
                type: integer
              sudoPassword:
                description: The account's password.
                type: string
              sudoPasswordEncoded:
                description: The account's password, in base64.
                type: string
              user:
                description: "The account: root, or one that may use sudo."
                maxLength: 256
                minLength: 1
                type: string
            required:
            - user
            type: object
            x-kubernetes-validations:
            - message: set privateSSHKey, a password or secretRef
              rule: >-
                has(self.privateSSHKey) || has(self.sudoPassword) ||
                has(self.sudoPasswordEncoded) || has(self.secretRef)
            - message: set sudoPassword or sudoPasswordEncoded, not both
              rule: "!(has(self.sudoPassword) && has(self.sudoPasswordEncoded))"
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
        title: SshCredentials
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
