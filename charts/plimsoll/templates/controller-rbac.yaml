{{ include "plimsoll.account" (list . "plimsoll-controller" dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll-controller}
rules:
  {{- include "plimsoll.readRules" . | nindent 2 }}
  - {apiGroups: [""], resources: [limitranges, nodes, pods], verbs: [watch]}
  # Pods, to hand them their reservations. A policy narrows that.
  - {apiGroups: [""], resources: [nodes, nodes/status, pods, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [plimsoll.dev], resources: [colocationpools, onlinepools, reservations], verbs: [list, watch]}
  - {apiGroups: [plimsoll.dev], resources: [colocationnodes], verbs: [list, watch, create, update]}
  - {apiGroups: [plimsoll.dev], resources: [colocationnodes/status, colocationpools/status, onlinepools/status, reservations/status], verbs: [update]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [plimsoll], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plimsoll-controller, namespace: {{ .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll], verbs: [get, update]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll], verbs: [get, update]}
---
{{ include "plimsoll.roleBinding" (list . "plimsoll-controller" dict) }}
