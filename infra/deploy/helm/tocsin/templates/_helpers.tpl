{{- define "tocsin.name" -}}
{{- (contains .Chart.Name .Release.Name) | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{/* These take a list: the root context, then the component. */}}
{{- define "tocsin.selector" -}}
app.kubernetes.io/name: {{ (first .).Chart.Name }}
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "tocsin.metadata" -}}
name: {{ include "tocsin.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels:
  {{- include "tocsin.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* These take the root context, then the user's id. */}}
{{- define "tocsin.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift gives each namespace a range of ids, and admits no pod with another. */}}
  {{- if not ((first .).Capabilities.APIVersions.Has "security.openshift.io/v1") }}
  runAsUser: {{ last . }}
  fsGroup: {{ last . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
nodeSelector: {{ toJson (first .).Values.nodeSelector }}
tolerations: {{ toJson (first .).Values.tolerations }}
{{- end -}}

{{- define "tocsin.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "tocsin.redisPassword" -}}
- name: REDIS_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ .Values.secretName | quote }}, key: REDIS_PASSWORD}
{{- end -}}

{{- define "tocsin.runbooks" -}}
{{- if .Values.runbooks.existingConfigMap -}}
{{ .Values.runbooks.existingConfigMap }}
{{- else if .Values.runbooks.files -}}
{{ include "tocsin.name" . }}-runbooks
{{- end -}}
{{- end -}}
