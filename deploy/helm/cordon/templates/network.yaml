{{- if .Values.networkPolicy.enabled }}
# Nothing connects to the node: `kubectl exec` and `port-forward` come by way of the kubelet.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels: {{- include "cordon.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "cordon.dns" . | nindent 4 }}
    {{- range .Values.networkPolicy.nodeEgress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ include "cordon.sandboxes" . | quote }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {}}]
      ports: [{port: 7443}]
  egress:
    - to: [{podSelector: {}}]
      ports: [{port: 7443}]
    {{- include "cordon.dns" . | nindent 4 }}
    {{- range .Values.networkPolicy.sandboxEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
