{{- range list "pod" "namespace" }}
---
# The webhook fails open, and this makes batch fail closed. Each pool is a
# parameter, so it does nothing until one of them leaves Observe mode.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: plimsoll-batch-{{ . }}}
spec:
  paramKind: {apiVersion: plimsoll.dev/v1alpha1, kind: ColocationPool}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    {{- include "plimsoll.batchSelectors" (list $ .) | nindent 4 }}
  matchConditions:
    - {name: pool-is-active, expression: params.spec.mode != 'Observe'}
    # The webhook would leave these pods as they are, so they do not depend on it.
    - name: may-be-converted
      expression: >-
        !('plimsoll.dev/not-converted' in object.metadata.?annotations.orValue({})) &&
        object.metadata.?annotations[?'plimsoll.dev/class'].orValue('batch') == 'batch' &&
        !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet') &&
        object.spec.?priority.orValue(0) < 1000
        {{- if eq . "namespace" }} && object.spec.restartPolicy != 'Always'{{ end }}
  variables:
    - name: sizes
      expression: (object.spec.containers + object.spec.?initContainers.orValue([])).map(c, dyn(c).?resources.orValue({}))
    - name: bestEffort
      expression: >-
        (variables.sizes + [dyn(object.spec).?resources.orValue({})]).all(size, ['cpu', 'memory'].all(name,
          size.?requests[?name].orValue('0') == '0' && size.?limits[?name].orValue('0') == '0'))
    - name: asksForBatch
      expression: >-
        ['plimsoll.dev/batch-cpu', 'plimsoll.dev/batch-memory', 'plimsoll.dev/batch-pods'].all(name,
          variables.sizes.exists(size, size.?requests[?name].orValue('0') != '0'))
  validations:
    - expression: variables.bestEffort && variables.asksForBatch && object.spec.priority < 0
      message: >-
        this pod is labelled plimsoll.dev/class=batch and was not converted. Check that plimsoll-controller
        in {{ $.Release.Namespace }} is running, or remove the label to run it as an ordinary pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: plimsoll-batch-{{ . }}}
spec:
  policyName: plimsoll-batch-{{ . }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
