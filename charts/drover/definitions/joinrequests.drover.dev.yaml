apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: joinrequests.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: JoinRequest
    plural: joinrequests
    singular: joinrequest
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.facts.nodeName
      name: Node
      type: string
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .status.refusal.code
      name: Refusal
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A host's request to join a group, made by the manual script or the agent's
          installer. It is removed within minutes.
        properties:
          spec:
            description: What the host asks for.
            properties:
              facts:
                description: What the host says of itself.
                properties:
                  addresses:
                    description: Its IP addresses, without loopback and link-local ones.
                    items:
                      maxLength: 45
                      type: string
                    maxItems: 64
                    type: array
                  architecture:
                    description: amd64 or arm64.
                    maxLength: 16
                    type: string
                  foreignKubelet:
                    description: Which cluster its kubelet belongs to, if someone else set one up.
                    enum:
                    - ThisCluster
                    - OtherCluster
                    type: string
                  joinID:
                    description: The ID of the join that drover has begun or finished on it.
                    maxLength: 64
                    type: string
                  machineID:
                    description: Its /etc/machine-id.
                    maxLength: 64
                    type: string
                  nodeName:
                    description: The name of its Node if it has one, else its host name in lower case.
                    maxLength: 253
                    type: string
                  operatingSystem:
                    description: Its distribution and release.
                    maxLength: 200
                    type: string
                  routeAddress:
                    description: The address from which it reaches the API server.
                    maxLength: 45
                    type: string
                required:
                - addresses
                - architecture
                - machineID
                - nodeName
                - operatingSystem
                - routeAddress
                type: object
              group:
                description: >-
                  The NodeGroup. Admission ties it to the script's token. Only the installer's
                  pod on an adopted node leaves it out.
                maxLength: 63
                minLength: 1
                type: string
              instance:
                description: >-
                  The Instance, for a machine that drover made. Admission ties it to the token in
                  the machine's user data.
                maxLength: 63
                minLength: 1
                type: string
              publicKey:
                description: >-
                  The host's X25519 public key, in hex. A taken name is granted only to the key
                  that took it.
                pattern: ^[0-9a-f]{64}$
                type: string
            required:
            - facts
            - publicKey
            type: object
            x-kubernetes-validations:
            - message: a request for an Instance must name its group
              rule: has(self.group) || !has(self.instance)
          status:
            description: The controller's answer.
            properties:
              grant:
                description: Set if the host may join.
                properties:
                  joinID:
                    description: The join ID on the host's Host.
                    type: string
                  replaces:
                    description: >-
                      When the credentials that the host had reported by then expire. A later report
                      means that the token was used.
                    format: date-time
                    type: string
                  sealedToken:
                    description: >-
                      A short-lived token in a NaCl sealed box for the host's key, in hex. It ends
                      when this request is deleted.
                    type: string
                required:
                - joinID
                - sealedToken
                type: object
              refusal:
                description: Set if it may not.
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
        title: JoinRequest
        type: object
    served: true
    storage: true
    subresources:
      status: {}
