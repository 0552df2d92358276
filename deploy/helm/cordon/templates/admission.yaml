# The namespace's Pod Security level is `privileged`, so the Role alone would let whoever has the
# node's token make a pod that owns its machine. This refuses what no sandbox needs.
{{- $name := printf "cordon-%s" (include "cordon.sandboxes" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - message: a sandbox's pod shares no namespace with its machine
      expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false)
    - message: a sandbox's pod has only emptyDir volumes
      expression: object.spec.?volumes.orValue([]).all(v, has(v.emptyDir))
    - message: a sandbox's containers are not root, and can gain no privilege
      expression: >-
        variables.containers.all(c,
          c.?securityContext.?runAsNonRoot.orValue(false) &&
          !c.?securityContext.?privileged.orValue(false) &&
          !c.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
          c.?securityContext.?capabilities.?add.orValue([]).size() == 0)
    - message: a sandbox's containers have no port of their machine
      expression: variables.containers.all(c, c.?ports.orValue([]).all(p, !has(p.hostPort)))
    - message: a sandbox's containers take no variable from a Secret or a ConfigMap
      expression: >-
        variables.containers.all(c,
          c.?envFrom.orValue([]).size() == 0 &&
          c.?env.orValue([]).all(e,
            !e.?valueFrom.?secretKeyRef.hasValue() && !e.?valueFrom.?configMapKeyRef.hasValue()))
    # The kubelet makes these calls, from its machine and past any NetworkPolicy.
    - message: a sandbox's probes and hooks name no other host
      expression: >-
        variables.containers.all(c,
          [dyn(c.?livenessProbe), dyn(c.?readinessProbe), dyn(c.?startupProbe),
           dyn(c.?lifecycle.?postStart), dyn(c.?lifecycle.?preStop)].all(h,
            h.?httpGet.?host.orValue('') == '' && h.?tcpSocket.?host.orValue('') == ''))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ include "cordon.sandboxes" . | quote }}
