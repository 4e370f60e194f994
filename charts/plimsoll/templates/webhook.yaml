apiVersion: v1
kind: Service
metadata: {name: plimsoll, namespace: {{ .Release.Namespace }}}
spec:
  selector: {{- include "plimsoll.labels" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The controller sets each caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: plimsoll
  # AKS would otherwise rewrite each namespaceSelector, and the next upgrade would conflict with that.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
{{- range list "pod" "namespace" }}
  - name: {{ . }}.batch.plimsoll.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: plimsoll, namespace: {{ $.Release.Namespace }}, path: /convert}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    {{- include "plimsoll.batchSelectors" (list $ .) | nindent 4 }}
    {{- if eq . "namespace" }}
    matchConditions:
      - {name: runs-to-completion, expression: object.spec.restartPolicy != 'Always'}
    {{- end }}
    failurePolicy: Ignore
    # For the sidecars that later webhooks add.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 5
{{- end }}
{{- if (.Values.autosizer).enabled }}
  - name: autosize.plimsoll.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: plimsoll, namespace: {{ .Release.Namespace }}, path: /autosize}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ append .Values.exemptNamespaces .Release.Namespace | uniq | toJson }}
    matchConditions:
      - {name: has-an-owner, expression: has(object.metadata.ownerReferences)}
    failurePolicy: Ignore
    # A later webhook may change the image, or add a sidecar.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 2
{{- end }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: plimsoll-batch}
value: -1000
preemptionPolicy: Never
description: Batch that runs on what online pods leave unused.
