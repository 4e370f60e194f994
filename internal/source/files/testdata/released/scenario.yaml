apiVersion: plimsoll.dev/v1alpha1
kind: Scenario
events:
  - {traffic: {factor: 1.5, workload: shop/*}, at: 4d18h, for: 2h}
  - {loseZone: zone-a, at: 4d19h, deleteAfter: 10m}   # as a cloud deletes the Nodes of machines that are gone
  - {leak: {workload: shop/cart, perHour: 20Gi, disk: true, pods: 1}}
  - {loseNode: node-02, at: 6h, for: 20m}             # one node
  - {drain: [node-04, node-05], at: 12h}              # a list
  - {taint: {node: node-03, key: repair, effect: NoExecute}, at: 1d}
  - {upgrade: {atOnce: 2, surge: true}, at: 2d}
  - {batch: {pods: 200, requests: {cpu: 2, memory: 4Gi}, use: {memory: 3Gi}, work: 45m}, at: 3d}
  - {reserve: {requests: {cpu: 4}, owners: {namespace: shop}}}   # a Reservation's spec, by default from the start
assume:
  podStart: 30s       # from placement to ready
  podStop: 10s
  nodeBoot: 3m
  patience: 10m       # before a pod is Starved or Stranded
  autoscaler: karpenter   # or cluster-autoscaler or none; by default the one that was found
  karpenter:
    budget: 10%
    consolidateAfter: 1m
    shapes: {small-8: {cpu: 7.5, memory: 28Gi}}   # allocatable, besides the types in the cluster
  kubelets:           # laid over what was read, field by field
    - nodes: topology.kubernetes.io/zone=zone-b
      evictionHard: {memory.available: 1Gi, nodefs.available: 10%}
      systemMemory: 2Gi
      diskUsed: 30Gi
  colocation:         # a ColocationPool's spec
    memory: {targetPercent: 70}
  online:             # an OnlinePool's spec, which runs on both clusters; Karpenter refuses its ratios
    overcommit: {cpu: 1.5}
    hotNodes: {moves: {}}
