apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
data:
  node.yaml: {{ include "cordon.settings" . | quote }}
  policy.yaml: {{ include "cordon.policy" . | quote }}
---
# One replica, always: a node's state has one writer.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "cordon.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cordon.selector" . | nindent 8 }}
      annotations:
        cordon.config: {{ cat (include "cordon.settings" .) (include "cordon.policy" .) | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      shareProcessNamespace: true # so that the pod's pid 1 reaps what the node leaves
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # or each start would open the keys to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: node
          image: {{ include "cordon.image" . | quote }}
          command: [cordond, --foreground]
          workingDir: /var/lib/cordon/projects
          env:
            - {name: XDG_CONFIG_HOME, value: /etc}
            - {name: XDG_STATE_HOME, value: /var/lib/cordon/state}
          readinessProbe:
            exec:
              command: [test, -S, /var/lib/cordon/state/cordon/run/node.sock]
            timeoutSeconds: 10
          resources: {{ toJson .Values.node.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/cordon}
            - {name: state, mountPath: /var/lib/cordon/state, subPath: state}
            - {name: state, mountPath: /var/lib/cordon/projects, subPath: projects}
            - {name: home, mountPath: /home/cordon}
            - {name: tmp, mountPath: /tmp}
            - {name: tmp, mountPath: /var/tmp}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.state.size | quote }}}
