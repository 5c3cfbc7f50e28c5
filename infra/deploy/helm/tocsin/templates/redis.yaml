{{- if .Values.redis.enabled }}
{{- $named := list . "redis" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tocsin.metadata" $named | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "tocsin.selector" $named | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tocsin.metadata" $named | nindent 2 }}
spec:
  serviceName: {{ include "tocsin.name" . }}-redis
  selector:
    matchLabels:
      {{- include "tocsin.selector" $named | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tocsin.selector" $named | nindent 8 }}
    spec:
      {{- include "tocsin.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          args:
            - redis-server
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --maxmemory
            - {{ .Values.redis.maxMemory | quote }}
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDIS_PASSWORD)
          {{- include "tocsin.restricted" . | nindent 10 }}
          resources: {{ toJson .Values.redis.resources }}
          env:
            {{- include "tocsin.redisPassword" . | nindent 12 }}
            - {name: REDISCLI_AUTH, value: $(REDIS_PASSWORD)}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            # While it loads its data, it answers LOADING and redis-cli still exits 0.
            exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.redis.storage }}}
{{- end }}
