# What `plimsoll apply` needs to change a cluster, beside plimsoll-reader from rbac.yaml.
# Its dry run needs it too. --repo needs no cluster, and --verify only the reader.
#
#   kubectl create clusterrolebinding plimsoll-apply --clusterrole=plimsoll-applier --user=NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-applier
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [get, update]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, update]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, update]
  # Only for resizing in place: with --in-place, and for pods that may not be restarted.
  - apiGroups: [""]
    resources: [pods, pods/resize]
    verbs: [get, update]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, update]
