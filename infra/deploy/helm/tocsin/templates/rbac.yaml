{{- if .Values.rbac.create }}
{{- $name := printf "%s-%s" (include "tocsin.name" .) .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  {{- .Files.Get "rbac-rules.yaml" | nindent 2 }}
  {{- range .Values.rbac.customGroups }}
  {{- if or (not (contains "." .)) (contains "*" .) }}
  {{- fail (printf "rbac.customGroups: %q is no custom resource's group, and could reach Secrets" .) }}
  {{- end }}
  - {apiGroups: [{{ quote . }}], resources: ["*"], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "tocsin.name" . }}-worker
    namespace: {{ .Release.Namespace }}
{{- end }}
