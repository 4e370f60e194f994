// Package online makes the decisions for an OnlinePool, which overcommits nodes and moves pods off those that are too busy.
//
// Steer raises and lowers a pool's overcommit ratios, and an Advertiser turns them into one node's allocatable.
// Heat says whether a node is hot, which means that its recent use is over a threshold. FindMoves picks the pods to move off it.
//
// Only an Advertiser keeps state. The rest read what they remember from a status and return the next status, so a new
// leader decides as the old one would have. A status changes only when a decision does, so a steady cluster costs no writes.
package online
