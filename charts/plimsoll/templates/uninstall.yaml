{{- /*
`helm template` prints hooks as ordinary objects, and applying those would run the Job at once.
It has no cluster to look anything up in, which is how it is told from `helm install`.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
# These exist only while `helm uninstall` runs.
{{ include "plimsoll.account" (list . "plimsoll-uninstall" $hook) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll-uninstall, annotations: {{ toJson $hook }}}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [""], resources: [nodes, nodes/status, pods, pods/resize], verbs: [patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [plimsoll.dev], resources: [autosizers, colocationpools, onlinepools], verbs: [list, patch]}
  - {apiGroups: [plimsoll.dev], resources: [reservations], verbs: [list, delete]}
  - {apiGroups: [plimsoll.dev], resources: [colocationnodes], verbs: [get, update]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [plimsoll-overcommit]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plimsoll-uninstall, namespace: {{ .Release.Namespace }}, annotations: {{ toJson $hook }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
---
{{ include "plimsoll.roleBinding" (list . "plimsoll-uninstall" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: plimsoll-uninstall
  namespace: {{ .Release.Namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "plimsoll.labels" "uninstall" | nindent 8 }}
    spec:
      serviceAccountName: plimsoll-uninstall
      restartPolicy: Never
      {{- include "plimsoll.placement" (list . .Values.controller) | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "plimsoll.image" . | nindent 10 }}
          args: [controller, uninstall, --namespace={{ .Release.Namespace }}, --timeout={{ .Values.uninstall.timeout }}]
          terminationMessagePolicy: FallbackToLogsOnError
          # With no request it preempts nothing on a full cluster, and with a limit it is not under the cap.
          resources:
            requests: {cpu: "0", memory: "0"}
            limits: {cpu: "1"}
          {{- include "plimsoll.unprivileged" . | nindent 10 }}
{{- end }}
