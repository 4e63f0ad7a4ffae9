{{- $values := .Values -}}
{{- range include "drover.objects" (list . "manifests/controller-rights.yaml") | fromJsonArray -}}
  {{- if and (eq .kind "ServiceAccount") $values.serviceAccountAnnotations -}}
    {{- $_ := set .metadata "annotations" $values.serviceAccountAnnotations -}}
  {{- end -}}
  {{- include "drover.print" . -}}
{{- end -}}

{{- range include "drover.objects" (list . "manifests/controller.yaml") | fromJsonArray -}}
  {{- if eq .kind "Deployment" -}}
    {{- $template := .spec.template -}}
    {{- $container := first $template.spec.containers -}}
    {{- include "drover.fillPod" (list $ $template.spec) -}}
    {{- $_ := set .spec "replicas" $values.replicas -}}
    {{- $_ := set $container "resources" (default dict $values.resources) -}}
    {{- with $values.extraArgs }}{{ $_ := set $container "args" . }}{{ end -}}
    {{- with $values.extraVolumeMounts }}{{ $_ := set $container "volumeMounts" . }}{{ end -}}
    {{- with $values.extraVolumes }}{{ $_ := set $template.spec "volumes" . }}{{ end -}}
    {{- with $values.affinity }}{{ $_ := set $template.spec "affinity" . }}{{ end -}}
    {{- with $values.podAnnotations }}{{ $_ := set $template.metadata "annotations" . }}{{ end -}}
    {{- with $values.podLabels }}{{ $_ := merge $template.metadata.labels . }}{{ end -}}
  {{- end -}}
  {{- include "drover.print" . -}}
{{- end -}}
