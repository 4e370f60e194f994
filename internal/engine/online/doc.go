// Package online makes the decisions for an OnlinePool.
//
// Steer moves a pool's overcommit ratios, and Advertise turns them into what one
// node offers. Heat says whether a node is hot, and Cool which pods to move off it.
//
// Each takes all that it remembers from a status and returns the next, so a new
// leader decides as the old one would have. None puts a figure that drifts into a
// status unless its decision changes, so an unchanged cluster costs no writes.
package online
