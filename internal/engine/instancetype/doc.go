// Package instancetype chooses the instance types of a pool from a catalog.
//
// It works on summed requests, so its choice is only a proposal. The planner adds the proposed nodes to the cluster, and its
// search for nodes to retire then checks every scheduling rule, and drops the new nodes that are not needed.
package instancetype
