apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: drover
  name: cloudproviders.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: CloudProvider
    plural: cloudproviders
    singular: cloudprovider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.region
      name: Region
      type: string
    - jsonPath: .spec.zones
      name: Zones
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A cloud in which drover makes machines: its endpoint, zones and credentials."
        properties:
          spec:
            description: The cloud, and how to reach it.
            properties:
              aws:
                description: Amazon EC2.
                properties:
                  ami:
                    description: The image of a class that names none.
                    maxLength: 255
                    type: string
                  endpoint:
                    description: The URL of the EC2 API. Unset, that of the region.
                    maxLength: 2048
                    pattern: ^https?://[^/?#@ ]+(/[^?# ]*)?$
                    type: string
                  instanceProfile:
                    description: The name of the machines' IAM instance profile.
                    maxLength: 255
                    type: string
                  keyName:
                    description: The name of the machines' SSH key pair.
                    maxLength: 255
                    type: string
                  securityGroups:
                    description: The IDs of the security groups of every machine.
                    items:
                      maxLength: 255
                      type: string
                    maxItems: 64
                    type: array
                  subnets:
                    additionalProperties:
                      type: string
                    description: By zone, the ID of its subnet. A zone without one uses its default subnet.
                    maxProperties: 64
                    type: object
                type: object
              certificateAuthority:
                description: >-
                  The CA of the cloud's certificate, in PEM. Unset, the controller's own CAs are
                  trusted.
                maxLength: 16384
                type: string
              cloudControllerManager:
                description: A cloud-controller-manager runs, so the kubelets of new machines wait for it.
                type: boolean
              external:
                description: Any other cloud, behind drover's HTTP protocol.
                properties:
                  url:
                    description: Where the plug-in listens.
                    maxLength: 2048
                    pattern: ^https?://[^/?#@ ]+(/[^?# ]*)?$
                    type: string
                required:
                - url
                type: object
              openStack:
                description: OpenStack.
                properties:
                  authURL:
                    description: The URL of Keystone, version 3.
                    maxLength: 2048
                    pattern: ^https?://[^/?#@ ]+(/[^?# ]*)?$
                    type: string
                  configDrive:
                    description: >-
                      Gives machines their user data on a drive, for networks with no DHCP or no
                      metadata service.
                    type: boolean
                  domain:
                    description: "For a password: the domain of the user and the project. Unset, Default."
                    maxLength: 255
                    type: string
                  imageName:
                    description: The image of a class that names none.
                    maxLength: 255
                    type: string
                  keyName:
                    description: The name of the machines' SSH key pair.
                    maxLength: 255
                    type: string
                  mainNetwork:
                    description: The network of a class that names none.
                    maxLength: 255
                    type: string
                  project:
                    description: "For a password: the project's name."
                    maxLength: 255
                    type: string
                  securityGroups:
                    description: The names of the security groups of every machine.
                    items:
                      maxLength: 255
                      type: string
                    maxItems: 64
                    type: array
                required:
                - authURL
                type: object
              region:
                description: The region. Nodes carry it in the label topology.kubernetes.io/region.
                maxLength: 63
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
              secretRef:
                description: "The Secret in drover-system with the credentials. For AWS: accessKeyID, secretAccessKey and perhaps sessionToken; unset, the standard chain is used. For OpenStack: applicationCredentialID and applicationCredentialSecret, or username and password. For an external cloud: token."
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              tags:
                additionalProperties:
                  type: string
                description: Tags for every machine.
                maxProperties: 40
                type: object
              zones:
                description: The zones in which machines may be made.
                items:
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
            required:
            - region
            - zones
            type: object
            x-kubernetes-validations:
            - message: set exactly one of aws, openStack and external
              rule: "[has(self.aws), has(self.openStack), has(self.external)].filter(it, it).size() == 1"
            - message: "set secretRef: only AWS has credentials without one"
              rule: has(self.aws) || has(self.secretRef)
            - message: the region and the kind of cloud cannot change; create another CloudProvider
              rule: >-
                self.region == oldSelf.region && has(self.aws) == has(oldSelf.aws) &&
                has(self.external) == has(oldSelf.external)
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
                type: array
            type: object
        required:
        - spec
        title: CloudProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
