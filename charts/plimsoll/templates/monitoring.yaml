{{- $values := .Values.monitoring | default dict }}
{{- $labels := merge (dict "app.kubernetes.io/name" "plimsoll") ($values.labels | default dict) }}
# Both the controller's pods and the agent's have a port of this name.
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- include "plimsoll.labels" "metrics" | nindent 4 }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: plimsoll}
  ports:
    - {name: metrics, port: 9465, targetPort: metrics}
{{- if dig "operator" "auto" $values | toString | eq "auto" | ternary (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") $values.operator }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: plimsoll, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: {{- include "plimsoll.labels" "metrics" | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 30s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: plimsoll, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- with $values.runbookURL }}{{ $rules = replace "runbook: docs/alerts.md" (print "runbook_url: " .) $rules }}{{ end }}
spec: {{- $rules | nindent 2 }}
{{- end }}
{{- if dig "dashboard" true $values }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ $values.dashboardLabels | default (dict "grafana_dashboard" "1") | toJson }}
data: {{- (.Files.Glob ((.Values.autosizer).enabled | default false | ternary "files/*.json" "files/plimsoll.json")).AsConfig | nindent 2 }}
{{- end }}
