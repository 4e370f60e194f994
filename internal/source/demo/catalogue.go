package demo

import "plimsoll.dev/plimsoll/api/v1alpha1"

// loadPattern is how a service's load changes over a day and a week.
type loadPattern int

const (
	steady  loadPattern = iota
	daytime             // peaks in the afternoon, and less at weekends
	evening
	night
	friday // daytime, with a sale for two hours each Friday
)

// fault is what is wrong with a service.
type fault int

const (
	healthy fault = iota
	leaks
	throttled
	killed // its memory limit is too low for its daily peak
)

// service describes one workload of the demo cluster. It is not a Kubernetes Service. cpu and memory are the requests of its
// main container, in cores and GiB.
type service struct {
	namespace, name string
	kind            string // Deployment if empty
	image           string // its own name if empty
	replicas        int
	cpu, memory     float64
	// cpuUse and memoryUse are the shares of the requests that it uses at its peak.
	cpuUse, memoryUse float64
	pattern           loadPattern
	fault             fault

	// class, if it is set, becomes the label that tells Plimsoll which rules size the workload.
	class      v1alpha1.Class
	javaOpts   string
	goMemLimit string
	// schedule is set for a CronJob.
	schedule string
	// hpaPercent is the CPU target of the service's HPA. Zero means that it has none.
	hpaPercent int32
	// guaranteed sets the limits equal to the requests.
	guaranteed bool
	// antiAffinity keeps replicas on different nodes, and zoneSpread spreads them evenly over the zones.
	antiAffinity, zoneSpread bool
	// withSidecar adds an init container and a sidecar.
	withSidecar bool
	// rolledOutDaysAgo is when a release replaced the pods, and createdDaysAgo is when the service first ran. Zero means
	// before the history.
	rolledOutDaysAgo, createdDaysAgo int
	// pending is how many more replicas wait for a node.
	pending int
	// officeReplicas is how many pods it has in office hours. It is scaled to zero at other times, such as now.
	officeReplicas int
	// doubledDaysAgo is when a release doubled the service's CPU use. Zero means never.
	doubledDaysAgo int
	// leader makes its first replica use twice the CPU of the others.
	leader bool
	// noDisruption gives the service a PodDisruptionBudget that allows no disruption.
	noDisruption bool
}

// catalogue lists the demo's workloads. Their order decides which random numbers each receives.
func catalogue() []service {
	const sts, ds = "StatefulSet", "DaemonSet"
	return []service{
		{namespace: "kube-system", name: "network-agent", kind: ds, cpu: 0.25, memory: 0.25, cpuUse: 0.3, memoryUse: 0.6},
		{namespace: "kube-system", name: "coredns", replicas: 3, cpu: 0.25, memory: 0.25, cpuUse: 0.3, memoryUse: 0.3, pattern: daytime},
		{namespace: "monitoring", name: "node-exporter", kind: ds, cpu: 0.1, memory: 0.125, cpuUse: 0.2, memoryUse: 0.3},
		{namespace: "monitoring", name: "log-shipper", kind: ds, cpu: 0.4, memory: 0.625, cpuUse: 0.35, memoryUse: 0.4, pattern: daytime},

		{
			namespace: "edge", name: "ingress", image: "nginx", replicas: 9, cpu: 2, memory: 4,
			cpuUse: 0.4, memoryUse: 0.3, pattern: daytime, antiAffinity: true, zoneSpread: true,
		},
		{
			namespace: "edge", name: "api-gateway", image: "envoy", replicas: 12, cpu: 2, memory: 4,
			cpuUse: 0.35, memoryUse: 0.25, pattern: daytime, hpaPercent: 50,
		},

		{
			namespace: "shop", name: "checkout", replicas: 18, cpu: 2, memory: 12,
			cpuUse: 0.35, memoryUse: 0.5, pattern: daytime, javaOpts: "-Xmx6g", rolledOutDaysAgo: 5,
		},
		{
			namespace: "shop", name: "orders", replicas: 15, cpu: 2, memory: 12,
			cpuUse: 0.3, memoryUse: 0.42, pattern: daytime, javaOpts: "-Xmx5g",
		},
		{
			namespace: "shop", name: "inventory", replicas: 12, cpu: 2, memory: 8,
			cpuUse: 0.3, memoryUse: 0.6, pattern: daytime, javaOpts: "-XX:MaxRAMPercentage=70",
		},
		{
			namespace: "shop", name: "session-cache", kind: sts, image: "redis", replicas: 6, cpu: 1, memory: 16,
			cpuUse: 0.3, memoryUse: 0.5, pattern: daytime, antiAffinity: true,
		},
		{
			namespace: "shop", name: "frontend", replicas: 36, cpu: 2, memory: 6,
			cpuUse: 0.4, memoryUse: 0.42, pattern: daytime, hpaPercent: 50, rolledOutDaysAgo: 2,
		},
		{
			namespace: "shop", name: "catalog", replicas: 30, cpu: 2, memory: 8,
			cpuUse: 0.35, memoryUse: 0.5, pattern: daytime, withSidecar: true, rolledOutDaysAgo: 6,
		},
		{namespace: "shop", name: "cart", replicas: 24, cpu: 1.5, memory: 6, cpuUse: 0.35, memoryUse: 0.45, pattern: evening},
		{namespace: "shop", name: "pricing", replicas: 24, cpu: 3, memory: 8, cpuUse: 0.33, memoryUse: 0.45, pattern: daytime},
		{namespace: "shop", name: "reviews", replicas: 18, cpu: 1, memory: 6, cpuUse: 0.25, memoryUse: 0.4, pattern: evening},
		{
			namespace: "shop", name: "shipping", replicas: 15, cpu: 2, memory: 8,
			cpuUse: 0.2, memoryUse: 0.45, pattern: daytime, doubledDaysAgo: 3,
		},
		{namespace: "shop", name: "promotions", replicas: 12, cpu: 2, memory: 8, cpuUse: 0.3, memoryUse: 0.42, pattern: friday},
		{
			namespace: "shop", name: "gift-cards", replicas: 2, cpu: 0.5, memory: 2,
			cpuUse: 0.2, memoryUse: 0.3, pattern: daytime, createdDaysAgo: 1,
		},

		{
			namespace: "search", name: "indexer", replicas: 6, cpu: 4, memory: 16,
			cpuUse: 0.5, memoryUse: 0.6, pattern: night, javaOpts: "-Xmx10g",
		},
		{
			namespace: "search", name: "result-cache", image: "memcached", replicas: 6, cpu: 1, memory: 12,
			cpuUse: 0.2, memoryUse: 0.55, antiAffinity: true,
		},
		{
			namespace: "search", name: "query", replicas: 30, cpu: 4, memory: 12,
			cpuUse: 0.36, memoryUse: 0.5, pattern: daytime, hpaPercent: 45,
		},
		{namespace: "search", name: "suggest", replicas: 18, cpu: 2, memory: 8, cpuUse: 0.35, memoryUse: 0.5, pattern: evening},
		{namespace: "search", name: "ranker", replicas: 17, cpu: 4, memory: 16, cpuUse: 0.38, memoryUse: 0.52, pattern: daytime, pending: 1},

		{
			namespace: "accounts", name: "auth", replicas: 18, cpu: 2, memory: 4,
			cpuUse: 0.35, memoryUse: 0.45, pattern: daytime, zoneSpread: true,
		},
		{namespace: "accounts", name: "profile", replicas: 18, cpu: 1, memory: 6, cpuUse: 0.3, memoryUse: 0.45, pattern: daytime},
		{
			namespace: "accounts", name: "notifier", replicas: 9, cpu: 1, memory: 4,
			cpuUse: 0.25, memoryUse: 0.3, pattern: daytime, fault: leaks,
		},
		{namespace: "accounts", name: "legacy-sso", replicas: 1, cpu: 1, memory: 4, cpuUse: 0.1, memoryUse: 0.4, noDisruption: true},

		{
			namespace: "payments", name: "ledger", replicas: 6, cpu: 2, memory: 8,
			cpuUse: 0.3, memoryUse: 0.5, pattern: daytime, goMemLimit: "6GiB", class: v1alpha1.ClassCritical, antiAffinity: true,
		},
		{namespace: "payments", name: "fraud-check", replicas: 15, cpu: 3, memory: 12, cpuUse: 0.35, memoryUse: 0.5, pattern: daytime},
		{namespace: "payments", name: "invoicing", replicas: 9, cpu: 2, memory: 8, cpuUse: 0.5, memoryUse: 0.5, pattern: night},

		{
			namespace: "media", name: "thumbnailer", replicas: 12, cpu: 0.5, memory: 4,
			cpuUse: 1.2, memoryUse: 0.45, pattern: evening, fault: throttled,
		},
		{namespace: "media", name: "transcoder", replicas: 18, cpu: 4, memory: 10, cpuUse: 0.55, memoryUse: 0.55, pattern: night},
		{namespace: "media", name: "uploads", replicas: 12, cpu: 1.5, memory: 8, cpuUse: 0.3, memoryUse: 0.45, pattern: evening},

		{
			namespace: "data", name: "postgres", kind: sts, replicas: 3, cpu: 8, memory: 32,
			cpuUse: 0.38, memoryUse: 0.6, pattern: daytime, guaranteed: true, antiAffinity: true, zoneSpread: true,
		},
		{
			namespace: "data", name: "kafka", kind: sts, replicas: 3, cpu: 4, memory: 16,
			cpuUse: 0.35, memoryUse: 0.5, pattern: daytime, javaOpts: "-Xmx6g", antiAffinity: true, zoneSpread: true, leader: true,
		},

		{namespace: "analytics", name: "collector", replicas: 24, cpu: 2, memory: 8, cpuUse: 0.35, memoryUse: 0.5, pattern: daytime},
		{namespace: "analytics", name: "sessionizer", replicas: 15, cpu: 2, memory: 12, cpuUse: 0.5, memoryUse: 0.55, pattern: night},
		{namespace: "analytics", name: "recommender", replicas: 15, cpu: 2, memory: 12, cpuUse: 0.35, memoryUse: 0.5, pattern: evening},
		{
			namespace: "analytics", name: "csv-export", replicas: 4, cpu: 0.5, memory: 1,
			cpuUse: 0.4, memoryUse: 1.03, pattern: daytime, fault: killed,
		},

		{
			namespace: "analytics", name: "nightly-report", kind: "CronJob", schedule: "0 2 * * *", cpu: 4, memory: 16,
			cpuUse: 0.5, memoryUse: 0.35,
		},
		{
			namespace: "analytics", name: "nightly-rollup", kind: "CronJob", schedule: "0 2 * * *", cpu: 8, memory: 24,
			cpuUse: 0.6, memoryUse: 0.6,
		},
		{namespace: "data", name: "nightly-backup", kind: "CronJob", schedule: "0 2 * * *", cpu: 4, memory: 16, cpuUse: 0.5, memoryUse: 0.5},
		{namespace: "analytics", name: "dashboards", officeReplicas: 10, cpu: 2, memory: 8, cpuUse: 0.5, memoryUse: 0.55},
		{
			namespace: "search", name: "weekly-reindex", kind: "CronJob", schedule: "0 3 * * 0", cpu: 4, memory: 12,
			cpuUse: 0.7, memoryUse: 0.5,
		},
		{
			namespace: "payments", name: "monthly-statements", kind: "CronJob", schedule: "0 4 10 * *", cpu: 2, memory: 8,
			cpuUse: 0.4, memoryUse: 0.3,
		},
	}
}
