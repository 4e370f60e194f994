// Package online makes the decisions for an OnlinePool.
//
// Steer moves a pool's overcommit ratios, and a Tide turns them into what one
// node offers. Heat says whether a node is hot, and Cool which pods to move off it.
//
// All but a Tide take what they remember from a status and return the next, so a
// new leader decides as the old one would have. None puts a figure that drifts into a
// status unless its decision changes, so an unchanged cluster costs no writes.
package online
