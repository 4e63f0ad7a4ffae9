{{/*
The objects are in manifests/ as plain YAML, which `drover install` compiles in, and in definitions/, which is generated
from drover's types. The templates only add values and what Helm needs.
*/}}

{{/* Takes (list $ PATH), and gives that file's objects as a JSON array. */}}
{{- define "drover.objects" -}}
  {{- $root := first . -}}
  {{- $objects := list -}}
  {{- range regexSplit "(?m)^---\\s*$" ($root.Files.Get (last .)) -1 -}}
    {{- $object := fromYaml . -}}
    {{- $labels := dict "app.kubernetes.io/managed-by" $root.Release.Service "app.kubernetes.io/part-of" "drover" -}}
    {{- $_ := set $object.metadata "labels" (merge $labels (default dict $object.metadata.labels)) -}}
    {{- $objects = append $objects $object -}}
  {{- end -}}
  {{- toJson $objects -}}
{{- end -}}

{{- define "drover.print" }}
---
{{ toYaml . }}
{{ end -}}

{{- define "drover.image" -}}
  {{- $image := .Values.image -}}
  {{- required "no image is published: set image.repository to one built with `./dev image`" $image.repository -}}
  {{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ default .Chart.AppVersion $image.tag }}{{ end -}}
{{- end -}}

{{/* Takes (list $ POD_SPEC), and puts in the values that all pods share. */}}
{{- define "drover.fillPod" -}}
  {{- $values := (first .).Values -}}
  {{- $pod := last . -}}
  {{- $container := first $pod.containers -}}
  {{- $_ := set $container "image" (include "drover.image" (first .)) -}}
  {{- with $values.image.pullPolicy }}{{ $_ := set $container "imagePullPolicy" . }}{{ end -}}
  {{- with $values.extraEnv }}{{ $_ := set $container "env" . }}{{ end -}}
  {{- with $values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end -}}
  {{- with $values.tolerations }}{{ $_ := set $pod "tolerations" (concat $pod.tolerations .) }}{{ end -}}
  {{- with $values.nodeSelector }}{{ $_ := mergeOverwrite $pod.nodeSelector . }}{{ end -}}
  {{- $_ := set $pod "priorityClassName" (default "" $values.priorityClassName) -}}
{{- end -}}

{{/* Takes (list $ PATH EVENTS), and prints a Job and its rights, which exist only while it runs. */}}
{{- define "drover.hook" -}}
  {{- $root := first . -}}
  {{- $events := last . -}}
  {{- range include "drover.objects" (initial .) | fromJsonArray -}}
    {{- $isJob := eq .kind "Job" -}}
    {{- if $isJob }}{{ include "drover.fillPod" (list $root .spec.template.spec) }}{{ end -}}
    {{- $_ := set .metadata "annotations" (dict
      "helm.sh/hook" $events
      "helm.sh/hook-weight" (ternary "1" "0" $isJob)
      "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") -}}
    {{- include "drover.print" . -}}
  {{- end -}}
{{- end -}}
