apiVersion: apps/v1
kind: Deployment
metadata:
  name: steady
  namespace: plimsoll-drill
spec:
  replicas: 3
  selector:
    matchLabels: {app: steady}
  template:
    metadata:
      labels: {app: steady}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.37
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 16Mi}
          command: [sleep, "86400"]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: steady
  namespace: plimsoll-drill
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: steady}
