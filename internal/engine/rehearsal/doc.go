// Package rehearsal plays a usage history, and a scenario on top of it, on
// clusters in virtual time.
//
// A feed turns the history into each container's demand, one step at a time. A
// sim is one cluster under that feed. Within a step CPU demand is constant and
// memory moves in a straight line, so the moment at which a limit or a threshold
// is crossed can be worked out, and a calm node costs one visit per step.
//
// Every sim is judged against a baseline: today's cluster under the history as
// it was. Only an incident that the baseline does not have makes a verdict unsafe.
//
// Pods are placed by package placement, evicted and killed by package kubelet,
// and batch is run by package colocation. This package adds time, and the controllers.
package rehearsal
