apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: fleetconfigs.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: FleetConfig
    plural: fleetconfigs
    singular: fleetconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Settings that all hosts share. There is one FleetConfig, named default.
        properties:
          spec:
            description: >-
              The settings. What is unset is discovered from the cluster; the status shows
              each value with its source.
            properties:
              apiServer:
                description: How hosts reach the API server.
                properties:
                  certificateAuthority:
                    description: The PEM certificates that sign the API server's.
                    maxLength: 32768
                    pattern: -----BEGIN CERTIFICATE-----
                    type: string
                  endpoints:
                    description: >-
                      URLs such as https://10.0.0.1:6443. Each host balances its requests over them.
                      Unset, it balances over the API servers that the cluster lists.
                    items:
                      maxLength: 300
                      pattern: ^https://[-A-Za-z0-9.:\[\]]+/?$
                      type: string
                    maxItems: 16
                    type: array
                type: object
              budget:
                description: A limit for all groups together.
                properties:
                  maxUnavailable:
                    description: "How many nodes of all groups may be out of service: a number, or a percentage, rounded down to no fewer than one."
                    maximum: 100000.0
                    minimum: 1.0
                    pattern: ^[1-9][0-9]{0,5}%?$
                    x-kubernetes-int-or-string: true
                required:
                - maxUnavailable
                type: object
              certificateAuthorities:
                description: PEM certificates that hosts trust besides their own.
                items:
                  maxLength: 32768
                  pattern: -----BEGIN CERTIFICATE-----
                  type: string
                maxItems: 16
                type: array
              dns:
                description: The DNS settings that kubelets give to pods.
                properties:
                  domain:
                    description: The cluster domain, such as cluster.local.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  servers:
                    description: The cluster DNS addresses.
                    items:
                      maxLength: 45
                      type: string
                    maxItems: 3
                    type: array
                    x-kubernetes-validations:
                    - message: each server must be an IP address
                      rule: self.all(server, isIP(server))
                type: object
              downloads:
                description: Where hosts get the kubelet.
                properties:
                  checksums:
                    additionalProperties:
                      pattern: ^[0-9a-fA-F]{64}$
                      type: string
                    description: >-
                      Kubelet SHA-256 digests by VERSION/ARCHITECTURE, such as v1.34.3/amd64. Without
                      an entry, the mirror's own kubelet.sha256 is trusted.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must look like v1.34.3/amd64
                      rule: self.all(key, key.matches('^v1[.][0-9]+[.][0-9]+/(amd64|arm64)$'))
                  mirror:
                    description: "A site laid out like the default, https://dl.k8s.io/release: MIRROR/v1.34.3/bin/linux/amd64/kubelet."
                    maxLength: 1024
                    pattern: ^https?://[-A-Za-z0-9._~:/@%+=,!*\[\]]+$
                    type: string
                type: object
              kubernetesVersion:
                description: >-
                  The kubelet version for groups that name none, such as 1.34.3. Automatic
                  follows the API server. Unset, it is the API server's version when drover was installed.
                pattern: ^(Automatic|v?1\.[0-9]{1,3}(\.[0-9]{1,3})?)$
                type: string
              nodeNetworks:
                description: "CIDRs, in order of preference, from which a host's node IP is chosen: at most one address per IP family. Unset, a host uses the address from which it reaches the API server."
                items:
                  maxLength: 49
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: each network must be a CIDR, such as 10.0.0.0/24
                  rule: self.all(network, isCIDR(network))
              proxy:
                description: >-
                  The proxy for packages, downloads and images. The API server is always reached
                  directly.
                properties:
                  httpProxy:
                    description: The proxy for http:// addresses, such as http://proxy.example.org:3128.
                    maxLength: 1024
                    pattern: ^https?://[-A-Za-z0-9._~:/@%+=,!*\[\]]+$
                    type: string
                  httpsProxy:
                    description: The proxy for https:// addresses.
                    maxLength: 1024
                    pattern: ^https?://[-A-Za-z0-9._~:/@%+=,!*\[\]]+$
                    type: string
                  noProxy:
                    description: >-
                      Names, domains and CIDRs to reach directly. Loopback, the API server and the
                      cluster's networks are added.
                    items:
                      maxLength: 253
                      pattern: ^[-A-Za-z0-9._:/*]+$
                      type: string
                    maxItems: 128
                    type: array
                type: object
              registries:
                description: Mirrors and logins for image registries.
                items:
                  properties:
                    mirrors:
                      description: URLs to try, in order, before the registry itself.
                      items:
                        maxLength: 1024
                        pattern: ^https?://[-A-Za-z0-9._~:/@%+=,!*\[\]]+$
                        type: string
                      maxItems: 8
                      type: array
                    name:
                      description: >-
                        The registry as image names spell it, such as docker.io or
                        registry.example.org:5000.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$
                      type: string
                    secretRef:
                      description: >-
                        A Secret in drover-system with the keys username and password. The login goes
                        to the mirrors, or to the registry if it has none.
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
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              restrictOOMScoreAdjust:
                description: "For hosts where root may not lower OOM scores, such as containers: the kubelet and containerd do not try."
                type: boolean
              sandboxImage:
                description: The image of each pod's sandbox. Unset, containerd chooses.
                maxLength: 512
                pattern: ^[-A-Za-z0-9._:/@]+$
                type: string
              timeouts:
                description: Time limits for work on hosts.
                properties:
                  cleanup:
                    description: >-
                      How long a failing clean-up is retried before the host is set aside. The
                      default is 1m.
                    pattern: ^([0-9]{1,4}[hms]){1,3}$
                    type: string
                  join:
                    description: >-
                      How long a host may take to become a node before it is cleaned and freed. The
                      default is 20m.
                    pattern: ^([0-9]{1,4}[hms]){1,3}$
                    type: string
                type: object
            type: object
          status:
            description: What is in force.
            properties:
              conditions:
                description: "`Ready` is True when hosts can be joined. `UnmanagedNodes` names nodes whose NodeGroup is gone."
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
              pinnedKubernetesVersion:
                description: The API server's version when drover was installed.
                type: string
              settings:
                description: Each setting, and where it came from.
                items:
                  properties:
                    name:
                      description: The field of the spec that overrides it.
                      type: string
                    source:
                      description: Where the value was read.
                      type: string
                    value:
                      description: The value in force.
                      type: string
                  required:
                  - name
                  - source
                  - value
                  type: object
                type: array
            type: object
        required:
        - spec
        title: FleetConfig
        type: object
        x-kubernetes-validations:
        - message: the one FleetConfig must be named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
