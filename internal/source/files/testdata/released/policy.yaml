apiVersion: plimsoll.dev/v1alpha1
kind: Policy
preset: balanced
sizing:
  minHistory: 7d
workloads:
  - {namespace: payments, class: critical}
  - {name: "legacy-*", exclude: true}
nodes:
  survive: zone
  maxCommitment: {memory: 0.9}
prices:
  currency: EUR
  instanceTypes: {standard-32: 1.40}
