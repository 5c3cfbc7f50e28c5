{{- $runbooks := include "tocsin.runbooks" . }}
{{- range $component := list "api" "worker" }}
{{- $own := get $.Values $component }}
{{- $named := list $ $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tocsin.metadata" $named | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "tocsin.selector" $named | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tocsin.selector" $named | nindent 8 }}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmaps.yaml") $ | sha256sum }}
    spec:
      {{- include "tocsin.pod" (list $ 10001) | nindent 6 }}
      serviceAccountName: {{ include "tocsin.name" $ }}-{{ $component }}
      automountServiceAccountToken: {{ eq $component "worker" }}
      terminationGracePeriodSeconds: {{ add $.Values.worker.drain 15 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tocsin.selector" $named | nindent 14 }}
      containers:
        - name: {{ $component }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [tocsin]
          args: [{{ $component }}]
          {{- include "tocsin.restricted" $ | nindent 10 }}
          resources: {{ toJson $own.resources }}
          envFrom:
            - secretRef: {name: {{ $.Values.secretName | quote }}}
          env:
            - {name: TOCSIN_CONFIG, value: /etc/tocsin/settings/tocsin.toml}
            - {name: TOCSIN_HOST, value: 0.0.0.0}
            - {name: TOCSIN_PORT, value: "8000"}
            - {name: TOCSIN_WORKERS__DRAIN, value: {{ $.Values.worker.drain | quote }}}
            {{- if $runbooks }}
            - {name: TOCSIN_RUNBOOKS__DIR, value: /etc/tocsin/runbooks}
            {{- end }}
            {{- if $.Values.redis.enabled }}
            {{- include "tocsin.redisPassword" $ | nindent 12 }}
            - name: TOCSIN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@{{ include "tocsin.name" $ }}-redis:6379/0
            {{- end }}
            {{- with $.Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/tocsin/settings, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if $runbooks }}
            - {name: runbooks, mountPath: /etc/tocsin/runbooks, readOnly: true}
            {{- end }}
          {{- /* A worker has no port: it exits when it stops working, and others take over. */}}
          {{- if eq $component "api" }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 6
          lifecycle:
            # Requests keep coming until every proxy has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "tocsin.name" $ }}-settings}
        - name: scratch
          emptyDir: {}
        {{- if $runbooks }}
        - name: runbooks
          configMap: {name: {{ $runbooks | quote }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tocsin.metadata" $named | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "tocsin.selector" $named | nindent 6 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tocsin.metadata" $named | nindent 2 }}
  annotations: {{ toJson $.Values.serviceAccount.annotations }}
{{- end }}
