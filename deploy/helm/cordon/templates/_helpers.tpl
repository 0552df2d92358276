{{- define "cordon.selector" -}}
app.kubernetes.io/name: cordon-node
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cordon.image" -}}
{{- if not (regexMatch "^[^@]+@sha256:[0-9a-f]{64}$" .Values.image) }}
{{- fail "set `image` to NAME@sha256:HEX, with the digest that deploy/image/build prints" }}
{{- end }}
{{- .Values.image }}
{{- end }}

{{- /* The Role allows exec in every pod there, and any pod to be made with any of its accounts. */}}
{{- define "cordon.sandboxes" -}}
{{- $name := .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) }}
{{- if eq $name .Release.Namespace }}
{{- fail "`sandboxes.namespace` must not be the node's own namespace" }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "cordon.settings" -}}
{{- $options := dict "image" (include "cordon.image" .) "namespace" (include "cordon.sandboxes" .) }}
{{- with .Values.imagePullSecrets }}
{{- $_ := set $options "image_pull_secrets" . }}
{{- end }}
{{- $driver := dict "options" (merge $options .Values.sandboxes.options) }}
{{- with .Values.apiServer.host }}
{{- $port := toString $.Values.apiServer.port }}
{{- $_ := set $driver "env" (dict "KUBERNETES_SERVICE_HOST" . "KUBERNETES_SERVICE_PORT" $port) }}
{{- end }}
{{- merge (dict "drivers" (dict "kubernetes" $driver)) .Values.node.settings | toJson }}
{{- end }}

{{- define "cordon.policy" -}}
{{- merge (dict "placement" "kubernetes") .Values.node.policy | toJson }}
{{- end }}

{{- define "cordon.dns" -}}
- to: [{{ toJson .Values.networkPolicy.dns }}]
  ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
