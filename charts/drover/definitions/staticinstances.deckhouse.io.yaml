apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: staticinstances.deckhouse.io
spec:
  group: deckhouse.io
  names:
    categories:
    - drover
    kind: StaticInstance
    plural: staticinstances
    singular: staticinstance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.currentStatus.phase
      name: Phase
      type: string
    - jsonPath: .status.nodeRef.name
      name: Node
      type: string
    - jsonPath: .status.claim.group
      name: Group
      type: string
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .status.reason.code
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          A host that drover may join over SSH to a NodeGroup whose staticInstances
          select it.
        properties:
          spec:
            description: Where the host is and how to log in.
            properties:
              address:
                description: The host's IPv4 address, IPv6 address or DNS name, without a port.
                maxLength: 253
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*)|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$
                type: string
                x-kubernetes-validations:
                - message: this is not a valid IP address; the port belongs in the SSHCredentials
                  rule: isIP(self) || !(self.contains(':') || self.matches('^[0-9.]+$'))
              bmc:
                description: >-
                  The host's management controller, through which drover reads and switches its
                  power.
                properties:
                  address:
                    description: >-
                      Its Redfish service, such as https://10.0.9.11. If it has many systems, add the
                      path of this one.
                    maxLength: 512
                    pattern: ^https://[^\s/@?#]+(/[^\s@?#]*)?$
                    type: string
                  certificateAuthority:
                    description: The CA of its certificate, in PEM. Unset, the controller's own CAs are trusted.
                    maxLength: 16384
                    type: string
                  insecureSkipVerify:
                    description: >-
                      Accept any certificate. Whoever can then pose as the BMC gets its password, and
                      can have a live node fenced.
                    type: boolean
                  secretRef:
                    description: A Secret in drover-system with the keys username and password.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - address
                - secretRef
                type: object
              credentialsRef:
                description: The SSHCredentials to log in with.
                properties:
                  apiVersion:
                    description: Any version of deckhouse.io names the same object.
                    type: string
                  kind:
                    description: SSHCredentials.
                    pattern: ^SSHCredentials$
                    type: string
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
                  The host's public SSH key, or that key's SHA256 fingerprint. Unset, the key is
                  pinned at first contact.
                maxLength: 4096
                pattern: >-
                  ^\s*(SHA256:[A-Za-z0-9+/]{43}=?|(ssh|ecdsa)-[-a-z0-9]+ +[A-Za-z0-9+/=]+(
                  .*)?)\s*$
                type: string
            required:
            - address
            - credentialsRef
            type: object
          status:
            description: Where the host stands.
            properties:
              abandoned:
                description: The object was deleted along with others, so its node is left running.
                type: boolean
              claim:
                description: The group that owns the host. It is stored before the host is contacted.
                properties:
                  group:
                    description: The NodeGroup.
                    type: string
                  joinID:
                    description: The join ID that the host's Host carries.
                    type: string
                  reuse:
                    description: "`drover reuse` was run on the host while it was a node."
                    type: boolean
                  since:
                    description: When the claim was made.
                    format: date-time
                    type: string
                  step:
                    description: The work that is due. Nothing on the host changes before Deliver.
                    enum:
                    - Inspect
                    - Admit
                    - Deliver
                    - Register
                    - Serve
                    - Clean
                    - Release
                    type: string
                required:
                - group
                - joinID
                - since
                - step
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: "`Ready` is True while the host is a Ready node. `Error` is True while something is wrong."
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
              currentStatus:
                description: The phase, and when it began.
                properties:
                  lastUpdateTime:
                    description: When the phase began.
                    format: date-time
                    type: string
                  phase:
                    description: >-
                      Pending (free), Bootstrapping, Running, Cleaning, or Error (set aside until
                      `drover reuse` or `drover forget`).
                    enum:
                    - Pending
                    - Bootstrapping
                    - Running
                    - Cleaning
                    - Error
                    type: string
                required:
                - lastUpdateTime
                - phase
                type: object
                x-kubernetes-preserve-unknown-fields: true
              facts:
                description: What the host said of itself when it was last inspected.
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
                x-kubernetes-preserve-unknown-fields: true
              handledReuse:
                description: The last value of the drover.dev/reuse annotation that was acted on.
                type: string
              leftover:
                description: Set while the host is out of the cluster but not known to be clean.
                properties:
                  joinID:
                    description: The join that may have left something behind.
                    type: string
                  setAside:
                    description: Why the host was set aside. Unset while it is being cleaned for reuse.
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
                - joinID
                type: object
                x-kubernetes-preserve-unknown-fields: true
              nodeRef:
                description: The host's Node and Host.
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
              pinned:
                description: The SSH host keys seen at first contact.
                properties:
                  address:
                    description: The address at which the keys were seen.
                    type: string
                  hostKey:
                    description: The host's key.
                    type: string
                  jumpHost:
                    description: The jump host's address and port.
                    type: string
                  jumpHostKey:
                    description: The jump host's key.
                    type: string
                required:
                - address
                type: object
                x-kubernetes-preserve-unknown-fields: true
              powerControl:
                description: >-
                  Whether the BMC can be used. It is asked once when the host joins or its
                  settings change.
                properties:
                  failure:
                    description: Why the BMC cannot be used. Unset, it answered for this very host.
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
                  inputs:
                    description: A digest of the settings that were tried.
                    type: string
                  pinned:
                    description: >-
                      What the host and its BMC first agreed on. What any host says later does not
                      change it.
                    properties:
                      serial:
                        description: Its serial number.
                        type: string
                      uuid:
                        description: The system's UUID.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - inputs
                type: object
                x-kubernetes-preserve-unknown-fields: true
              reason:
                description: What the host waits for, or what is wrong with it.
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
              releasedAt:
                description: >-
                  When the host last left a group. Hosts that have been free for longer are
                  chosen first.
                format: date-time
                type: string
              retry:
                description: The failures in a row, and the next try.
                properties:
                  at:
                    description: >-
                      When the next is due. Unset, none is until the object or its credentials
                      change, or `drover reuse` is run.
                    format: date-time
                    type: string
                  failure:
                    description: Why the last one did.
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
                  failures:
                    description: How many tries in a row have failed.
                    format: int64
                    type: integer
                  inputs:
                    description: >-
                      A digest of the versions of the settings that were tried. When they change, the
                      next try is due at once.
                    type: string
                required:
                - failure
                - failures
                - inputs
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: StaticInstance
        type: object
        x-kubernetes-validations:
        - message: spec.address cannot change while the host is a node; run `drover retire` first
          rule: >-
            self.spec.address == oldSelf.spec.address || !has(oldSelf.status) ||
            !has(oldSelf.status.nodeRef)
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha1
    served: true
    storage: false
    subresources:
      status: {}
