{{ include "plimsoll.account" (list . "plimsoll-agent" dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll-agent}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [plimsoll.dev], resources: [colocationnodes, podinventories], verbs: [list, watch]}
  - {apiGroups: [plimsoll.dev], resources: [colocationnodes/status], verbs: [patch]}
---
# RBAC cannot say "its own node".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: plimsoll-agent}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [plimsoll.dev], apiVersions: ["*"], operations: [UPDATE], resources: [colocationnodes/status]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:plimsoll-agent'
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: an agent reports only for the node that it runs on
    - expression: object.?status.?admission == oldObject.?status.?admission && object.?status.?heat == oldObject.?status.?heat
      message: an agent writes only its own report
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: plimsoll-agent}
spec: {policyName: plimsoll-agent, validationActions: [Deny]}
