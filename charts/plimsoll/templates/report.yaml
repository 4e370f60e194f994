{{- with .Values.report }}
{{- if .schedule }}
{{ include "plimsoll.account" (list $ "plimsoll-report" dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll-report}
rules:
  {{- include "plimsoll.readRules" $ | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: plimsoll-report
  namespace: {{ $.Release.Namespace }}
spec:
  schedule: {{ .schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "plimsoll.labels" "report" | nindent 12 }}
        spec:
          serviceAccountName: plimsoll-report
          restartPolicy: Never
          {{- include "plimsoll.placement" (list $ .) | nindent 10 }}
          containers:
            - name: report
              {{- include "plimsoll.image" $ | nindent 14 }}
              args: {{ concat (list "report" (print "--plan=/plan/" .planKey) (print "--prometheus=" .prometheus)) .args | toJson }}
              resources: {{ toJson .resources }}
              volumeMounts:
                - {name: plan, mountPath: /plan, readOnly: true}
                - {name: tmp, mountPath: /tmp}
              {{- include "plimsoll.unprivileged" $ | nindent 14 }}
          volumes:
            - {name: plan, configMap: {name: {{ .planConfigMap | quote }}}}
            - {name: tmp, emptyDir: {}}
{{- end }}
{{- end }}
