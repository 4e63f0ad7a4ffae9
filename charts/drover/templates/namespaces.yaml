{{- /* One that someone else made is used as it is. That includes the release's own, which Helm needs first. */ -}}
{{- range include "drover.objects" (list . "manifests/namespaces.yaml") | fromJsonArray -}}
  {{- $stored := lookup "v1" "Namespace" "" .metadata.name -}}
  {{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored -}}
  {{- if and (ne .metadata.name $.Release.Namespace) (or (empty $stored) (eq $release $.Release.Name)) -}}
    {{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
    {{- include "drover.print" . -}}
  {{- end -}}
{{- end -}}
