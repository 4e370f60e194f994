# Three nodes, a service on each, and a job in another namespace. Everything
# that must never be printed has "sesame" in it.
apiVersion: v1
kind: NodeList
items:
  - &node
    metadata: {name: n1}
    status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
  - {<<: *node, metadata: {name: n2}}
  - {<<: *node, metadata: {name: n3, annotations: {example.com/token: sesame}}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: &web
      name: web-0
      namespace: shop
      labels: {app: web}
      annotations: {example.com/token: sesame}
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, controller: true}]
    spec: &spec
      nodeName: n1
      containers:
        - name: app
          args: [--password=sesame]
          env: [{name: PASSWORD, value: sesame}]
          resources: {requests: {cpu: 3, memory: 8Gi}, limits: {memory: 8Gi}}
  - {metadata: {<<: *web, name: web-1}, spec: {<<: *spec, nodeName: n2}}
  - {metadata: {<<: *web, name: web-2}, spec: {<<: *spec, nodeName: n3}}
  - metadata:
      name: worker-x2x4p
      namespace: jobs
      labels: {app: worker}
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: worker, controller: true}]
    spec:
      nodeName: n1
      containers:
        - name: app
          env: [{name: JAVA_OPTS, value: -Dkey=sesame -Xmx512m}]
          resources: {requests: {cpu: 1, memory: 2Gi}}
---
apiVersion: v1
kind: Secret
metadata: {name: sesame, namespace: shop}
stringData: {password: sesame}
