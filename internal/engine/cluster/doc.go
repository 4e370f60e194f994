// Package cluster turns Kubernetes objects into the model that every decision
// reads: nodes, pods, and the workloads that own them.
//
// The model keeps only what decisions need. Environment variables, arguments
// and annotations are read once, here, and none of their text is retained.
package cluster
