# This recommends sizes for every workload outside the system namespaces, and changes nothing.
# `plimsoll status` shows the recommendations. Set the mode to Enforce to apply them.
apiVersion: plimsoll.dev/v1alpha1
kind: Autosizer
metadata:
  name: all
spec:
  mode: Observe
  # Give a workload, or its pods, the label plimsoll.dev/autosize=off to leave it out.
  selector:
    matchExpressions:
      - {key: plimsoll.dev/autosize, operator: NotIn, values: ["off"]}
