{{- /* Helm never upgrades what is in a chart's crds/ folder. */ -}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" -}}
  {{- $definition := include "drover.objects" (list $ $path) | fromJsonArray | first -}}
  {{- $name := $definition.metadata.name -}}
  {{- if eq $definition.spec.group "deckhouse.io" -}}
    {{- $stored := lookup $definition.apiVersion $definition.kind "" $name -}}
    {{- if eq (dig "metadata" "labels" "heritage" "" $stored) "deckhouse" -}}
      {{- fail (printf "Deckhouse manages this cluster's nodes (it owns %s); use a cluster without Deckhouse" $name) -}}
    {{- end -}}
  {{- end -}}
  {{- /* The files leave out what older versions share with the first. */ -}}
  {{- $shared := pick (first $definition.spec.versions) "schema" "additionalPrinterColumns" -}}
  {{- range rest $definition.spec.versions }}{{ $_ := merge . $shared }}{{ end -}}
  {{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
  {{- include "drover.print" $definition -}}
{{- end -}}
