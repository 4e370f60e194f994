package demo

import "plimsoll.dev/plimsoll/api/v1alpha1"

// rhythm is how a service's load moves with time.
type rhythm int

const (
	steady  rhythm = iota
	daytime        // peaks in the afternoon, and less at weekends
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

// service describes one workload. CPU is in cores and memory in GiB.
type service struct {
	namespace, name string
	kind            string // Deployment if empty
	image           string // its own name if empty
	replicas        int
	cpu, memory     float64
	// cpuUse and memoryUse are the shares of the requests that it uses at its peak.
	cpuUse, memoryUse float64
	rhythm            rhythm
	fault             fault

	class      v1alpha1.Class
	javaOpts   string
	goMemLimit string
	schedule   string
	hpaPercent int32
	guaranteed bool
	// apart keeps replicas on different nodes, and zonal spreads them evenly over zones.
	apart, zonal bool
	// helpers adds an init container and a sidecar.
	helpers bool
	// rolledOut is how many days ago its pods were replaced, and born how many ago it first ran.
	rolledOut, born int
	// pending is how many more replicas wait for a node.
	pending int
	// officeReplicas is how many pods it has in office hours. It is scaled to zero at other times, such as now.
	officeReplicas int
	// doubled is how many days ago a release doubled its CPU use.
	doubled int
	// leader makes its first replica use twice the CPU of the others.
	leader bool
	// rigid gives it a budget that allows no disruption.
	rigid bool
}

func catalogue() []service {
	const sts, ds = "StatefulSet", "DaemonSet"
	return []service{
		{namespace: "kube-system", name: "network-agent", kind: ds, cpu: 0.25, memory: 0.25, cpuUse: 0.3, memoryUse: 0.6},
		{namespace: "kube-system", name: "coredns", replicas: 3, cpu: 0.25, memory: 0.25, cpuUse: 0.3, memoryUse: 0.3, rhythm: daytime},
		{namespace: "monitoring", name: "node-exporter", kind: ds, cpu: 0.1, memory: 0.125, cpuUse: 0.2, memoryUse: 0.3},
		{namespace: "monitoring", name: "log-shipper", kind: ds, cpu: 0.4, memory: 0.625, cpuUse: 0.35, memoryUse: 0.4, rhythm: daytime},

		{namespace: "edge", name: "ingress", image: "nginx", replicas: 9, cpu: 2, memory: 4, cpuUse: 0.4, memoryUse: 0.3, rhythm: daytime, apart: true, zonal: true},
		{namespace: "edge", name: "api-gateway", image: "envoy", replicas: 12, cpu: 2, memory: 4, cpuUse: 0.35, memoryUse: 0.25, rhythm: daytime, hpaPercent: 50},

		{namespace: "shop", name: "checkout", replicas: 18, cpu: 2, memory: 12, cpuUse: 0.35, memoryUse: 0.5, rhythm: daytime, javaOpts: "-Xmx6g", rolledOut: 5},
		{namespace: "shop", name: "orders", replicas: 15, cpu: 2, memory: 12, cpuUse: 0.3, memoryUse: 0.42, rhythm: daytime, javaOpts: "-Xmx5g"},
		{namespace: "shop", name: "inventory", replicas: 12, cpu: 2, memory: 8, cpuUse: 0.3, memoryUse: 0.6, rhythm: daytime, javaOpts: "-XX:MaxRAMPercentage=70"},
		{namespace: "shop", name: "session-cache", kind: sts, image: "redis", replicas: 6, cpu: 1, memory: 16, cpuUse: 0.3, memoryUse: 0.5, rhythm: daytime, apart: true},
		{namespace: "shop", name: "frontend", replicas: 36, cpu: 2, memory: 6, cpuUse: 0.4, memoryUse: 0.42, rhythm: daytime, hpaPercent: 50, rolledOut: 2},
		{namespace: "shop", name: "catalog", replicas: 30, cpu: 2, memory: 8, cpuUse: 0.35, memoryUse: 0.5, rhythm: daytime, helpers: true, rolledOut: 6},
		{namespace: "shop", name: "cart", replicas: 24, cpu: 1.5, memory: 6, cpuUse: 0.35, memoryUse: 0.45, rhythm: evening},
		{namespace: "shop", name: "pricing", replicas: 24, cpu: 3, memory: 8, cpuUse: 0.33, memoryUse: 0.45, rhythm: daytime},
		{namespace: "shop", name: "reviews", replicas: 18, cpu: 1, memory: 6, cpuUse: 0.25, memoryUse: 0.4, rhythm: evening},
		{namespace: "shop", name: "shipping", replicas: 15, cpu: 2, memory: 8, cpuUse: 0.2, memoryUse: 0.45, rhythm: daytime, doubled: 3},
		{namespace: "shop", name: "promotions", replicas: 12, cpu: 2, memory: 8, cpuUse: 0.3, memoryUse: 0.42, rhythm: friday},
		{namespace: "shop", name: "gift-cards", replicas: 2, cpu: 0.5, memory: 2, cpuUse: 0.2, memoryUse: 0.3, rhythm: daytime, born: 1},

		{namespace: "search", name: "indexer", replicas: 6, cpu: 4, memory: 16, cpuUse: 0.5, memoryUse: 0.6, rhythm: night, javaOpts: "-Xmx10g"},
		{namespace: "search", name: "result-cache", image: "memcached", replicas: 6, cpu: 1, memory: 12, cpuUse: 0.2, memoryUse: 0.55, apart: true},
		{namespace: "search", name: "query", replicas: 30, cpu: 4, memory: 12, cpuUse: 0.36, memoryUse: 0.5, rhythm: daytime, hpaPercent: 45},
		{namespace: "search", name: "suggest", replicas: 18, cpu: 2, memory: 8, cpuUse: 0.35, memoryUse: 0.5, rhythm: evening},
		{namespace: "search", name: "ranker", replicas: 17, cpu: 4, memory: 16, cpuUse: 0.38, memoryUse: 0.52, rhythm: daytime, pending: 1},

		{namespace: "accounts", name: "auth", replicas: 18, cpu: 2, memory: 4, cpuUse: 0.35, memoryUse: 0.45, rhythm: daytime, zonal: true},
		{namespace: "accounts", name: "profile", replicas: 18, cpu: 1, memory: 6, cpuUse: 0.3, memoryUse: 0.45, rhythm: daytime},
		{namespace: "accounts", name: "notifier", replicas: 9, cpu: 1, memory: 4, cpuUse: 0.25, memoryUse: 0.3, rhythm: daytime, fault: leaks},
		{namespace: "accounts", name: "legacy-sso", replicas: 1, cpu: 1, memory: 4, cpuUse: 0.1, memoryUse: 0.4, rigid: true},

		{namespace: "payments", name: "ledger", replicas: 6, cpu: 2, memory: 8, cpuUse: 0.3, memoryUse: 0.5, rhythm: daytime, goMemLimit: "6GiB", class: v1alpha1.ClassCritical, apart: true},
		{namespace: "payments", name: "fraud-check", replicas: 15, cpu: 3, memory: 12, cpuUse: 0.35, memoryUse: 0.5, rhythm: daytime},
		{namespace: "payments", name: "invoicing", replicas: 9, cpu: 2, memory: 8, cpuUse: 0.5, memoryUse: 0.5, rhythm: night},

		{namespace: "media", name: "thumbnailer", replicas: 12, cpu: 0.5, memory: 4, cpuUse: 1.2, memoryUse: 0.45, rhythm: evening, fault: throttled},
		{namespace: "media", name: "transcoder", replicas: 18, cpu: 4, memory: 10, cpuUse: 0.55, memoryUse: 0.55, rhythm: night},
		{namespace: "media", name: "uploads", replicas: 12, cpu: 1.5, memory: 8, cpuUse: 0.3, memoryUse: 0.45, rhythm: evening},

		{namespace: "data", name: "postgres", kind: sts, replicas: 3, cpu: 8, memory: 32, cpuUse: 0.38, memoryUse: 0.6, rhythm: daytime, guaranteed: true, apart: true, zonal: true},
		{namespace: "data", name: "kafka", kind: sts, replicas: 3, cpu: 4, memory: 16, cpuUse: 0.35, memoryUse: 0.5, rhythm: daytime, javaOpts: "-Xmx6g", apart: true, zonal: true, leader: true},

		{namespace: "analytics", name: "collector", replicas: 24, cpu: 2, memory: 8, cpuUse: 0.35, memoryUse: 0.5, rhythm: daytime},
		{namespace: "analytics", name: "sessionizer", replicas: 15, cpu: 2, memory: 12, cpuUse: 0.5, memoryUse: 0.55, rhythm: night},
		{namespace: "analytics", name: "recommender", replicas: 15, cpu: 2, memory: 12, cpuUse: 0.35, memoryUse: 0.5, rhythm: evening},
		{namespace: "analytics", name: "csv-export", replicas: 4, cpu: 0.5, memory: 1, cpuUse: 0.4, memoryUse: 1.03, rhythm: daytime, fault: killed},

		{namespace: "analytics", name: "nightly-report", kind: "CronJob", schedule: "0 2 * * *", cpu: 4, memory: 16, cpuUse: 0.5, memoryUse: 0.35},
		{namespace: "analytics", name: "nightly-rollup", kind: "CronJob", schedule: "0 2 * * *", cpu: 8, memory: 24, cpuUse: 0.6, memoryUse: 0.6},
		{namespace: "data", name: "nightly-backup", kind: "CronJob", schedule: "0 2 * * *", cpu: 4, memory: 16, cpuUse: 0.5, memoryUse: 0.5},
		{namespace: "analytics", name: "dashboards", officeReplicas: 10, cpu: 2, memory: 8, cpuUse: 0.5, memoryUse: 0.55},
		{namespace: "search", name: "weekly-reindex", kind: "CronJob", schedule: "0 3 * * 0", cpu: 4, memory: 12, cpuUse: 0.7, memoryUse: 0.5},
		{namespace: "payments", name: "monthly-statements", kind: "CronJob", schedule: "0 4 10 * *", cpu: 2, memory: 8, cpuUse: 0.4, memoryUse: 0.3},
	}
}
