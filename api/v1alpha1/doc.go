// Package v1alpha1 holds the documents that Plimsoll reads and writes: the
// Policy that steers it, the Report, Plan and explanations that it prints, and
// the custom resources that its controller and its node agent use.
//
// Fields are added over time and never removed. Amounts are Kubernetes
// quantities, ratios are plain numbers, and a value that is unknown is absent,
// never zero.
//
// +groupName=plimsoll.dev
package v1alpha1
