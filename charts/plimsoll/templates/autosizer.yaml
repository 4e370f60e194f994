{{- if (.Values.autosizer).enabled }}
{{- $controller := printf "system:serviceaccount:%s:plimsoll-controller" .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll-autosizer}
rules:
  - {apiGroups: [plimsoll.dev], resources: [workloadsizes], verbs: [create, update, delete]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # For the dry run of a replacement before an eviction. The policy below allows no other use.
  - {apiGroups: [""], resources: [pods], verbs: [get, create]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, patch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plimsoll-autosizer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-autosizer}
subjects:
  - {kind: ServiceAccount, name: plimsoll-controller, namespace: {{ .Release.Namespace }}}
---
# RBAC cannot say "only in a dry run".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: plimsoll-dry-run}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == '{{ $controller }}'
  validations:
    - expression: request.?dryRun.orValue(false) || request.namespace == '{{ .Release.Namespace }}'
      message: outside its own namespace, the controller creates pods only in a dry run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: plimsoll-dry-run}
spec: {policyName: plimsoll-dry-run, validationActions: [Deny]}
{{- if not ((.Values.controller).prometheus).url }}
{{- $names := list }}
{{- range until 16 }}
{{- $names = append $names (print "plimsoll-usage-" .) }}
---
# The controller saves what it has learned from metrics-server in these.
apiVersion: v1
kind: ConfigMap
metadata: {name: plimsoll-usage-{{ . }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plimsoll-autosizer, namespace: {{ .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson $names }}, verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: plimsoll-autosizer, namespace: {{ .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-autosizer}
subjects:
  - {kind: ServiceAccount, name: plimsoll-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- else if .Capabilities.APIVersions.Has "plimsoll.dev/v1alpha1/WorkloadSize" }}
{{- if (lookup "plimsoll.dev/v1alpha1" "WorkloadSize" "" "").items }}
{{- fail "Autosizers are in use, and nothing would restore their pods. Keep autosizer.enabled=true, or first delete every Autosizer and wait until `kubectl get workloadsizes -A` lists nothing." }}
{{- end }}
{{- end }}
