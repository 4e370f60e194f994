// Package colocation decides how much batch work a node may take, and how its other pods are protected from that work.
//
// These terms are used throughout:
//
//   - A batch pod is one whose requests Convert has moved to the batch resources.
//   - Online is everything else on a node: the other pods, and the system's processes.
//   - The tier is the cgroup of all BestEffort pods. Batch pods run in it.
//   - A bystander is an online pod that is BestEffort, and so shares the tier with batch.
//   - A stall is the share of time that a pod waits for CPU or memory, as the kernel's pressure files (PSI) report it.
//
// The agent on each node calls Guard.Decide once a second. The Guard keeps the node's History, and returns the Orders
// that protect online pods. The controller calls Admit for each node, which turns the agent's report into capacity for batch.
//
// Admission and eviction are separate decisions: a lack of capacity never evicts a pod. Only measured use does.
package colocation
