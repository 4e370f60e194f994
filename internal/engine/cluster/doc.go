// Package cluster turns Kubernetes objects into the model that every decision
// reads: nodes, pods, and the workloads that own them.
//
// The model keeps only what decisions need. Environment variables, arguments and annotations are read here, and reduced
// to a few figures and names. The exception is Workload.Template, which is the pod template as it was given. Trim
// removes that text from objects that are to be stored.
package cluster
