image:
  # Required. No image is published: build one with `./dev image`, and push it to a registry of yours.
  repository: ''
  # The default is the chart's appVersion.
  tag: ''
  # Such as sha256:0123…. It beats the tag.
  digest: ''
  pullPolicy: ''
# Secrets in drover-system, as [{name: registry-login}].
imagePullSecrets: []

# One leads. With fewer than two, nothing finishes the drain of the controller's node until its pod runs elsewhere.
replicas: 2
# There is no memory limit, since the need grows with the cluster.
resources:
  requests: {cpu: 50m, memory: 128Mi}
# Flags for `drover controller`, as [--lease-seconds=30].
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
# For a cloud's workload identity, such as eks.amazonaws.com/role-arn.
serviceAccountAnnotations: {}
# Replaces the default, which prefers control-plane nodes and keeps the replicas apart.
affinity: {}

# These also apply to the Jobs that finish an install and a removal.
priorityClassName: system-cluster-critical
# Added to kubernetes.io/os=linux.
nodeSelector: {}
# Added to those for control-plane nodes and CriticalAddonsOnly.
tolerations: []
# As [{name: DROVER_LOG, value: warn}].
extraEnv: []
