apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tocsin.metadata" (list . "settings") | nindent 2 }}
data:
  tocsin.toml: {{ .Values.settings | toJson }}
{{- with .Values.runbooks.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tocsin.metadata" (list $ "runbooks") | nindent 2 }}
data: {{ toJson . }}
{{- end }}
