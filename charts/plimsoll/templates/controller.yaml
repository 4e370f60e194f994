{{- $metricsPort := .Values.controller.metricsPort | default 9465 }}
{{- $prometheus := .Values.controller.prometheus | default dict -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plimsoll.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "plimsoll.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "plimsoll.labels" "controller" | nindent 8 }}
    spec:
      serviceAccountName: plimsoll-controller
      hostNetwork: {{ .Values.controller.hostNetwork }}
      {{- include "plimsoll.placement" (list . .Values.controller) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "plimsoll.labels" "controller" | nindent 14 }}
      containers:
        - name: controller
          {{- include "plimsoll.image" . | nindent 10 }}
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --webhook-address=:{{ .Values.controller.webhookPort }}
            - --health-address=:{{ .Values.controller.healthPort }}
            - --metrics-address=:{{ $metricsPort }}
            - --placeholder-image={{ include "plimsoll.imageName" . }}
            {{- if (.Values.autosizer).enabled }}
            - --autosize
            - --autosize-step={{ .Values.autosizer.step | default "5m" }}
            {{- end }}
            {{- with $prometheus.url }}
            - {{ print "--prometheus=" . | quote }}
            {{- end }}
            {{- range $prometheus.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.controller.webhookPort }}}
            - {name: health, containerPort: {{ .Values.controller.healthPort }}}
            - {name: metrics, containerPort: {{ $metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.controller.resources }}
          {{- include "plimsoll.unprivileged" . | nindent 10 }}
      {{- with $prometheus.secret }}
          volumeMounts:
            - {name: prometheus, mountPath: /prometheus, readOnly: true}
      volumes:
        - {name: prometheus, secret: {secretName: {{ quote . }}}}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: plimsoll-controller, namespace: {{ .Release.Namespace }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "plimsoll.labels" "controller" | nindent 6 }}
---
# The controller fills in these two. They are made here so that they go with the release.
apiVersion: v1
kind: Secret
metadata: {name: plimsoll, namespace: {{ .Release.Namespace }}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: plimsoll, namespace: {{ .Release.Namespace }}}
