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
              apiServers:
                description: Where the host's balancer sends requests. Unset, it keeps what it has.
                properties:
                  endpoints:
                    description: URLs that share the requests.
                    items:
                      type: string
                    type: array
                  fallbacks:
                    description: URLs for when none of those answers.
                    items:
                      type: string
                    type: array
                  serverName:
                    description: A name that is in the certificate of each.
                    type: string
                required:
                - endpoints
                - serverName
                type: object
              clean:
                description: Tells the agent to clean its host and remove itself.
                properties:
                  operation:
                    description: The Operation that gave the command.
                    type: string
                required:
                - operation
                type: object
              disruptedAt:
                description: When it was last disrupted for a revision that it already had.
                format: date-time
                type: string
              givenUp:
                description: >-
                  Repair has given the node up, so it does not count towards its group's size
                  until it is well.
                properties:
                  returned:
                    description: The node is well again, and waits for its stand-in to leave.
                    type: boolean
                  since:
                    description: When. A host that joined later may be its stand-in.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              grants:
                description: >-
                  A digest of each account, key, password and right that users may have here. The
                  agent takes all others away at once, whatever its bundle says. Unset, it goes by
                  the last list.
                items:
                  type: string
                type: array
              group:
                description: The NodeGroup.
                type: string
              handBack:
                description: "`drover uninstall` tells the agent to leave the node able to run alone, and to remove itself."
                properties:
                  apiEndpoint:
                    description: >-
                      The URL at which the kubelet is to reach the API server from now on. Unset, the
                      one that the cluster publishes.
                    type: string
                  id:
                    description: The agent tries each ID once.
                    type: string
                  selfSigned:
                    description: >-
                      The kubelet signs its own serving certificate from now on, and so needs nobody
                      to approve its renewal.
                    type: boolean
                required:
                - id
                type: object
              identity:
                description: Which machine this is.
                properties:
                  addresses:
                    description: The node's IP addresses. Its serving certificate may name no others.
                    items:
                      type: string
                    type: array
                  externalCloud:
                    description: Its kubelet waits for a cloud-controller-manager.
                    type: boolean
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
                      The node joined by other means, so it gets only the built-in steps that a
                      NodePolicy's takeOver names.
                    type: boolean
                  machine:
                    description: The cloud machine, if drover made it. Its Instance is restored from this.
                    properties:
                      machine:
                        description: The machine.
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
                      provider:
                        description: The CloudProvider.
                        type: string
                      serial:
                        description: The number of its order.
                        format: int64
                        type: integer
                      template:
                        description: The digest of what it was made from.
                        type: string
                      type:
                        description: The machine type.
                        type: string
                    required:
                    - machine
                    - provider
                    - serial
                    - template
                    - type
                    type: object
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
              leaving:
                description: The host is being cleaned over SSH. A join that lands late is refused.
                type: boolean
              rescue:
                description: What a repair asks of the agent.
                properties:
                  bootID:
                    description: The boot that is to end. In any other, the order is already met.
                    type: string
                  id:
                    description: The agent saves the host's recent logs and answers, once for each ID.
                    type: string
                required:
                - id
                type: object
              restartAfterSeconds:
                description: >-
                  How long the kubelet or containerd may hang before the agent restarts it.
                  Unset, it restarts neither.
                format: int64
                type: integer
              resumed:
                description: >-
                  The ID of the status's `ahead`, once `drover resume` has covered it. The agent
                  then follows this spec again.
                type: string
              revision:
                description: The bundle that the host should have. Only a run applies it.
                type: string
              run:
                description: The latest order to run the steps.
                properties:
                  bootID:
                    description: For a Reboot, the boot that is to end. In any other, the order is already met.
                    type: string
                  id:
                    description: The agent answers each ID once.
                    type: string
                  kind:
                    description: >-
                      Join applies the revision, and tries until it succeeds. Update tries once, and
                      may restart services. Rerun repeats what the host has, and restarts nothing.
                      Reboot is answered from the next boot.
                    enum:
                    - Join
                    - Update
                    - Rerun
                    - Reboot
                    type: string
                  mayDisrupt:
                    description: Whether an Update may disturb pods, and reboot the host.
                    type: boolean
                  operation:
                    description: For an Update or a Reboot, the Operation that holds its slot.
                    type: string
                  orderedAt:
                    description: When it was given.
                    format: date-time
                    type: string
                  patch:
                    description: "For an Update: packages to upgrade before the steps."
                    properties:
                      packages:
                        description: None means all.
                        items:
                          type: string
                        type: array
                      round:
                        description: Names this round of patching.
                        type: string
                    required:
                    - round
                    type: object
                  retry:
                    description: >-
                      The group's annotation drover.dev/retry at that time. A failure halts the group
                      only until that changes.
                    type: string
                required:
                - id
                - kind
                - orderedAt
                type: object
              upgrade:
                description: Tells the agent to replace itself.
                properties:
                  id:
                    description: The agent tries each ID once.
                    type: string
                  sha256:
                    description: The digest of a program that `drover install` has stored.
                    type: string
                required:
                - id
                - sha256
                type: object
            required:
            - group
            - identity
            type: object
          status:
            description: What the agent reports. It writes when something changes, never on a timer.
            properties:
              agent:
                description: Which build of it.
                properties:
                  architecture:
                    description: amd64 or arm64.
                    maxLength: 16
                    type: string
                  refused:
                    description: The last upgrade that was tried and given up.
                    properties:
                      id:
                        description: The order's ID.
                        maxLength: 63
                        type: string
                      reason:
                        description: What went wrong.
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
                    required:
                    - id
                    - reason
                    type: object
                  sha256:
                    description: >-
                      The digest of the program that is installed. One on trial reports that of the
                      one before it.
                    maxLength: 64
                    type: string
                required:
                - architecture
                - sha256
                type: object
              agentVersion:
                description: The agent's version.
                maxLength: 63
                type: string
              ahead:
                description: >-
                  The agent has seen a later Host than this, so etcd was restored. It takes no
                  orders and no new grants.
                properties:
                  id:
                    description: Names this report.
                    maxLength: 16
                    type: string
                  keepsMore:
                    description: The host keeps access that the spec lacks.
                    type: boolean
                  refused:
                    description: >-
                      Grants in the spec that the host does not have. A full list may have left some
                      out.
                    items:
                      maxLength: 16
                      type: string
                    maxItems: 64
                    type: array
                required:
                - id
                type: object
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
              diskFailure:
                description: What is wrong with the disk that the node writes to.
                maxLength: 1000
                type: string
              drift:
                description: What was last found changed by someone else, and was undone.
                properties:
                  changes:
                    description: What the agent did about it.
                    items:
                      maxLength: 1000
                      type: string
                    maxItems: 16
                    type: array
                  foundAt:
                    description: When, by the host's clock.
                    format: date-time
                    pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$
                    type: string
                required:
                - changes
                - foundAt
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
              grantsID:
                description: A digest of the spec's grants, once all other access is gone.
                maxLength: 16
                type: string
              handBack:
                description: The answer to the spec's handBack.
                properties:
                  failure:
                    description: Why the agent stays. Unset, it is gone.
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
                  id:
                    description: The order's ID.
                    maxLength: 63
                    type: string
                  notes:
                    description: What else the host's owner should know.
                    items:
                      maxLength: 1000
                      type: string
                    maxItems: 16
                    type: array
                  users:
                    description: The accounts that drover made, and that stay.
                    items:
                      maxLength: 32
                      type: string
                    maxItems: 4096
                    type: array
                required:
                - id
                type: object
              kernel:
                description: The release of the running kernel.
                maxLength: 65
                type: string
              lastRestart:
                description: The last time that the agent restarted a dead or hung service.
                properties:
                  at:
                    description: When, by the host's clock.
                    format: date-time
                    pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9]Z$
                    type: string
                  reason:
                    description: Which service, and why.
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
                required:
                - at
                - reason
                type: object
              localLabels:
                description: What /var/lib/node_labels holds.
                properties:
                  labels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    description: The labels that the host asks for. The controller checks them again.
                    maxProperties: 128
                    type: object
                  refused:
                    description: The lines that were left out, each with its file and the cause.
                    items:
                      maxLength: 1000
                      type: string
                    maxItems: 16
                    type: array
                type: object
              observedGeneration:
                description: The Host's generation when this status last changed.
                format: int64
                type: integer
              partialRevision:
                description: A later bundle that was begun and not finished. The host then matches neither.
                maxLength: 63
                type: string
              patchRound:
                description: The last round of patching that the host has had.
                maxLength: 63
                type: string
              pendingDisruption:
                description: What the host lacks, and cannot be given without disturbing pods.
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
              pendingRestarts:
                description: Services whose files have changed, and that wait for the gate to be restarted.
                items:
                  maxLength: 255
                  type: string
                maxItems: 16
                type: array
              rescue:
                description: The answer to the spec's rescue.
                properties:
                  failure:
                    description: Why the host did not take the order to reboot.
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
                  finding:
                    description: What the agent found.
                    properties:
                      bootID:
                        description: The present boot.
                        maxLength: 63
                        type: string
                      diskFailure:
                        description: What is wrong with the disk that the node writes to.
                        maxLength: 1000
                        type: string
                      kubeletAnswers:
                        description: Whether the kubelet passes its own health check.
                        type: boolean
                    required:
                    - bootID
                    - kubeletAnswers
                    type: object
                  id:
                    description: The order's ID.
                    maxLength: 63
                    type: string
                required:
                - finding
                - id
                type: object
              run:
                description: The answer to the latest Update or Rerun.
                properties:
                  failure:
                    description: Why the run did not reach its end. Unset, it did.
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
                  id:
                    description: The order's ID.
                    maxLength: 63
                    type: string
                required:
                - id
                type: object
              serial:
                description: The serial number in the machine's firmware.
                maxLength: 128
                type: string
              step:
                description: The step that is running, or that failed.
                maxLength: 300
                type: string
              userErrors:
                additionalProperties:
                  maxLength: 1000
                  type: string
                description: By NodeUser, why its account is not as declared.
                maxProperties: 16
                type: object
            type: object
        required:
        - spec
        title: Host
        type: object
    served: true
    storage: true
    subresources:
      status: {}
