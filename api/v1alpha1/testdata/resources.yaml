apiVersion: plimsoll.dev/v1alpha1
kind: ColocationPool
metadata: {name: mixed}
spec:
  nodeSelector:
    matchLabels: {pool: mixed}
---
apiVersion: plimsoll.dev/v1alpha1
kind: OnlinePool
metadata: {name: general}
spec:
  nodeSelector:
    matchLabels: {pool: general}
  mode: Enforce             # Observe, the default, only reports
  overcommit: {cpu: 1.5}    # 88 cores admit 132; with {} the ratio starts at 1.2
  hotNodes: {moves: {}}     # without this, hot nodes are only tainted
---
apiVersion: plimsoll.dev/v1alpha1
kind: Reservation
metadata: {name: failover}
spec:
  requests: {cpu: "8", memory: 32Gi}
  nodeSelector:                  # or `node: NAME`, or neither; add `tolerations` for a tainted pool
    matchLabels: {pool: isolated}
  owners:
    namespace: shop
    selector:
      matchLabels: {app: postgres}
  ttl: 72h                       # 24h by default
