{{- if (.Values.overcommit).enabled }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $api = . }}{{ end }}
{{- end }}
{{- if not $api }}
{{- fail "overcommit.enabled needs MutatingAdmissionPolicy, which this cluster does not serve. With a webhook in its place, an outage would fail running pods. Use `plimsoll plan` to lower requests instead. With `helm template`, name the API: --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
# Each time that a kubelet reports its allocatable, this puts back what the node's annotation
# says, and records the kubelet's own figure. Without it a kubelet that restarted would
# fail the pods that do not fit, so Helm never deletes it: the uninstall Job does, once they all fit.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: plimsoll-overcommit
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: overcommitted
      expression: >-
        ['cpu', 'memory'].exists(r, ('plimsoll.dev/advertised-' + r) in object.metadata.?annotations.orValue({}))
  variables:
    - {name: reported, expression: "dyn(object.status).?allocatable.orValue({})"}
    - {name: stored, expression: "dyn(oldObject.status).?allocatable.orValue({})"}
    - name: astray
      expression: >-
        ['cpu', 'memory'].filter(r, r in variables.reported &&
          isQuantity(object.metadata.annotations[?('plimsoll.dev/advertised-' + r)].orValue('')) &&
          quantity(object.metadata.annotations['plimsoll.dev/advertised-' + r]).compareTo(quantity(string(variables.reported[r]))) != 0)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.astray.map(r, JSONPatch{
            op: 'replace', path: '/status/allocatable/' + r, value: object.metadata.annotations['plimsoll.dev/advertised-' + r]}) +
          variables.astray.filter(r, variables.reported[r] != variables.stored[?r].orValue('')).map(r, JSONPatch{
            op: 'add', path: '/metadata/annotations/plimsoll.dev~1real-' + r, value: string(variables.reported[r])})
  # A write that is refused leaves the node advertising what its pods need.
  failurePolicy: Fail
  reinvocationPolicy: Never
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: plimsoll-overcommit
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}
spec: {policyName: plimsoll-overcommit}
{{- end }}
