{{- /* Helm creates bindings before policies, so they bind nobody until the setup Job has seen the policies. */ -}}
{{- range include "drover.objects" (list . "manifests/host-rights.yaml") | fromJsonArray -}}
  {{- include "drover.print" (omit . "subjects") -}}
{{- end -}}
{{- range include "drover.objects" (list . "manifests/policies.yaml") | fromJsonArray -}}
  {{- include "drover.print" . -}}
{{- end -}}
