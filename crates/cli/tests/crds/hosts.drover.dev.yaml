apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: hosts.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: Host
    plural: hosts
    singular: host
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .spec.revision
      name: Wanted
      type: string
    - jsonPath: .status.appliedRevision
      name: Applied
      type: string
    - jsonPath: .status.step
      name: Step
      type: string
    - jsonPath: .status.failure.code
      name: Failure
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A machine that runs drover's agent, named after its Node. The controller writes
          the spec, the agent the status.
        properties:
          spec:
            description: What the controller wants of the host.
            properties:
              clean:
                description: Tells the agent to clean its host and remove itself.
                properties:
                  operation:
                    description: The Operation that gave the command.
                    type: string
                required:
                - operation
                type: object
              group:
                description: The NodeGroup.
                type: string
              identity:
                description: Which machine this is.
                properties:
                  addresses:
                    description: The node's IP addresses. Its serving certificate may name no others.
                    items:
                      type: string
                    type: array
                  instance:
                    description: How the machine is reached by SSH, if it is.
                    properties:
                      address:
                        description: Its address.
                        type: string
                      hostKey:
                        description: Its pinned SSH host key, which so outlives the StaticInstance.
                        type: string
                      name:
                        description: The StaticInstance.
                        type: string
                    required:
                    - address
                    - name
                    type: object
                  joinID:
                    description: >-
                      Names this one stay of the machine in the cluster. Work that names another is
                      refused, so it is harmless when late.
                    type: string
                  keepsKubelet:
                    description: >-
                      The node joined by other means and keeps its own kubelet and runtime
                      configuration.
                    type: boolean
                  machineID:
                    description: The machine's /etc/machine-id.
                    type: string
                  providerID:
                    description: The provider ID with which the kubelet registers.
                    type: string
                  publicKey:
                    description: "For a host joined by script: its X25519 public key, in hex, to which its tokens are sealed."
                    type: string
                required:
                - addresses
                - joinID
                - machineID
                type: object
              revision:
                description: The bundle to apply. Unset, the agent changes nothing.
                type: string
            required:
            - group
            - identity
            type: object
          status:
            description: What the agent reports. It writes when something changes, never on a timer.
            properties:
              agentVersion:
                description: The agent's version.
                maxLength: 63
                type: string
              appliedRevision:
                description: The last bundle that was applied in full.
                maxLength: 63
                type: string
              bootID:
                description: Changes with every boot.
                maxLength: 63
                type: string
              cleaned:
                description: The host has been cleaned, and its agent is gone.
                type: boolean
              credentials:
                description: The agent's token.
                properties:
                  accountUID:
                    description: The UID of the ServiceAccount that the token is for.
                    maxLength: 63
                    type: string
                  expiresAt:
                    description: When the token ends, unless the agent renews it.
                    format: date-time
                    pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$
                    type: string
                required:
                - accountUID
                - expiresAt
                type: object
              exitCode:
                description: The exit code of the program that failed.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              failure:
                description: Why the last attempt failed. It stays until one succeeds.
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
              step:
                description: The step that is running, or that failed.
                maxLength: 300
                type: string
            type: object
        required:
        - spec
        title: Host
        type: object
    served: true
    storage: true
    subresources:
      status: {}
