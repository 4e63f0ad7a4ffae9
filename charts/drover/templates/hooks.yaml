{{- include "drover.hook" (list . "manifests/setup.yaml" "post-install,post-upgrade,post-rollback") -}}
{{- include "drover.hook" (list . "manifests/teardown.yaml" "pre-delete") -}}
