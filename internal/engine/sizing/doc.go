// Package sizing chooses each container's requests and limits, in two steps.
//
// FitMargins replays the history of the whole cluster, to find how far above its usage a container's request has to be.
// It is the expensive step, and its result is a few numbers, which are called margins.
//
// Recommender.Recommend takes those margins and sizes one workload. A size starts as a formula over the container's
// usage, which the workload's class, such as service or batch, selects. The size then passes through each constraint
// that could make the change unsafe or inadmissible. Where a constraint cannot be met, today's value stays. Every step
// records a sentence, and those sentences are the explanation that users see.
//
// Choose runs both steps for every workload, and then fits the workloads of each namespace into its ResourceQuotas.
package sizing
