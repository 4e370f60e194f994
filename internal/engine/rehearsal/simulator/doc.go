// Package simulator runs a cluster in virtual time under a recorded usage history and a scenario, which is a list of events
// such as the loss of a node.
//
// Time advances in steps, which are the history's sampling intervals. Within a step, CPU demand is constant and memory
// moves in a straight line. So the moment at which a limit or a threshold is crossed can be computed, and gets a timer.
//
// A simulation holds the pods and the nodes, as the API server does. Each program that acts on them has a type:
//
//   - workloadController creates and deletes pods, and hpaController sets their number.
//   - scheduler places Pending pods, by package placement.
//   - nodeKubelet runs one node's pods, and evicts or kills them by the rules of package kubelet.
//   - nodeLifecycle taints unreachable nodes, and drainer evicts pods within their disruption budgets.
//   - nodeAutoscaler adds and removes nodes, as clusterAutoscaler or karpenter decides.
//   - nodeAgent, batchQueue, onlinePoolController, reservationController and autosizerController run Plimsoll's own decisions.
//   - eventRunner carries out the scenario's events.
//
// fastPath skips the pods and the nodes on which nothing happens. It makes no difference to the result.
package simulator
