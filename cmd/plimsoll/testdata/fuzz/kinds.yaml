---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      priorityClassName: high
      overhead: {cpu: 10m}
      initContainers: [{name: proxy, restartPolicy: Always, resources: {limits: {cpu: 100m}}}]
      containers: [{name: app, ports: [{hostPort: 80}], resources: {requests: {example.com/gpu: 1, ephemeral-storage: 1Gi}}}]
      topologySpreadConstraints: [{maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]
      affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, podAffinityTerm: {topologyKey: zone}}]}}
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: tidy}, spec: {schedule: "5 4 * * *", jobTemplate: {spec: {template: {spec: {containers: [{name: app}]}}}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, namespace: shop}
spec:
  scaleTargetRef: {kind: StatefulSet, name: web}
  minReplicas: 2
  maxReplicas: 6
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 10}}}]
  behavior: {scaleUp: {stabilizationWindowSeconds: 60, policies: [{type: Percent, value: 50, periodSeconds: 30}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: shop}, spec: {limits: [{type: Container, max: {memory: 9Gi}, maxLimitRequestRatio: {memory: 2}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: shop}, spec: {hard: {requests.cpu: 20, limits.memory: 40Gi}}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
