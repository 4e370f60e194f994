package cli

import (
	"os"
	"runtime/debug"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// largeClusterPods is the number of pods above which the process collects garbage more often, to use less memory at the cost
// of a few percent more time.
const largeClusterPods = 50_000

// How far the heap may grow between garbage collections for a large cluster, in percent.
// Go's default is 100. These keep a cluster of 5,000 nodes within 2 GiB.
const (
	// engineHeapGrowth applies once the cluster has been loaded.
	engineHeapGrowth = 60
	// pageHeapGrowth is lower because the HTML page's report keeps two histograms for every pod and workload while it
	// replays the history. The replay makes garbage all along, so the heap reaches this bound again and again.
	pageHeapGrowth = 20
	// autosizerHeapGrowth applies to a controller that runs Autosizers, whatever the size of its cluster.
	autosizerHeapGrowth = 50
)

// limitHeapGrowth sets the garbage collector's target if the cluster is large.
func limitHeapGrowth(c *cluster.Cluster, percent int) {
	if len(c.Pods) > largeClusterPods {
		setHeapGrowth(percent)
	}
}

// setHeapGrowth sets the garbage collector's target, unless the user has set GOGC.
func setHeapGrowth(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
