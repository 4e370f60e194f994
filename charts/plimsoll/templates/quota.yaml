# GKE admits a pod of these classes outside kube-system only under a quota that names them. The number is not meant as a limit.
apiVersion: v1
kind: ResourceQuota
metadata: {name: plimsoll-critical-pods, namespace: {{ .Release.Namespace }}}
spec:
  hard: {pods: 100k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
