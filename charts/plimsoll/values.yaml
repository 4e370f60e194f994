# `make image` builds this image. Push it to a registry that your nodes can reach.
image:
  repository: plimsoll
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Namespaces whose pods are never batch, and never sized when they are created. The release's own is always one.
exemptNamespaces: [kube-system]

overcommit:
  # Installs the MutatingAdmissionPolicy that an OnlinePool's ratios need. Once installed,
  # it stays until an uninstall finds that every node's requests fit what it has.
  enabled: false

autosizer:
  # Installs the webhook and the rights that Autosizers need. Set them to Restore mode before you switch this off again.
  enabled: false
  # The time between two samples of usage. Sizes follow the last 2,016 samples, which is a week at 5m.
  step: 5m

controller:
  # All serve the webhook, and one of them leads.
  replicas: 2
  # For a control plane that cannot reach pod addresses.
  hostNetwork: false
  webhookPort: 9443
  healthPort: 8081
  metricsPort: 9465
  # For the usage and the checks of Autosizers, and the signal of an OnlinePool. Without it, usage comes from metrics-server.
  prometheus:
    url: ""
    # A Secret in the release's namespace, which is mounted at /prometheus.
    secret: ""
    # More flags, such as [--prometheus-token-file=/prometheus/token].
    args: []
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

agent:
  priorityClassName: system-node-critical
  # Keep a request, or the agent is itself under the cap that it sets.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - operator: Exists

monitoring:
  # Whether to make a ServiceMonitor and a PrometheusRule: true, false, or auto for where their CRDs are.
  operator: auto
  # Labels by which your Prometheus selects those, such as {release: kube-prometheus-stack}.
  labels: {}
  # Where you publish docs/alerts.md. Each alert then has a runbook_url.
  runbookURL: ""
  # Whether to make the dashboard's ConfigMap, and the labels by which Grafana finds it.
  dashboard: true
  dashboardLabels: {grafana_dashboard: "1"}

# Runs `plimsoll report --plan`, whose result is the pod's log.
report:
  # A cron schedule, such as "0 7 * * 1". If empty, there is no report.
  schedule: ""
  # A ConfigMap in the release's namespace, and its key that holds the plan. It may be gzipped.
  planConfigMap: plimsoll-plan
  planKey: plan.json.gz
  # Its URL. With none, incidents come only from the pods' statuses.
  prometheus: none
  # More flags, such as [--output=json].
  args: []
  priorityClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

uninstall:
  # How long batch has to leave. Give `helm uninstall --timeout` more than this.
  timeout: 4m
