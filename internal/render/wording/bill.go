package wording

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// This file has sentences about what a plan saves, and about its change of instance types.

// Saving says in one clause what a plan does to the nodes and the bill. It returns false if the bill for nodes does not fall.
func Saving(plan *v1alpha1.Plan) (text string, saves bool) {
	s := plan.Saving
	money := Money(s.Monthly, s.Prices.Currency)
	switch bill := plan.Bill; {
	case plan.Before.Nodes == 0:
		return requestsSaving(plan), false
	case bill != nil && s.Monthly >= 1:
		return fmt.Sprintf("Run %s nodes on average in place of %s and save %s a month",
			MeanNodes(bill.Planned.MeanNodes), MeanNodes(bill.Today.MeanNodes), money), true
	case bill != nil && s.Monthly <= -1:
		return fmt.Sprintf("The bill rises by %s a month", Money(-s.Monthly, s.Prices.Currency)), false
	case bill != nil:
		return "The bill stays as it is", false
	case len(plan.NewNodes) > 0:
		return fmt.Sprintf("Retire %s of %s, add %s and save %s a month",
			Number(s.Nodes), Count(plan.Before.Nodes, "node"), Number(len(plan.NewNodes)), money), true
	case s.Nodes > 0:
		return fmt.Sprintf("Retire %s of %s and save %s a month", Number(s.Nodes), Count(plan.Before.Nodes, "node"), money), true
	default:
		return "No node can be retired", false
	}
}

// requestsSaving says what a plan for manifests with no nodes does to the price of their requests.
func requestsSaving(plan *v1alpha1.Plan) string {
	var change float64
	for _, w := range plan.Workloads {
		if w.Deferred == "" {
			change += w.MonthlyChange
		}
	}
	switch currency := plan.Saving.Prices.Currency; {
	case change <= -1:
		return fmt.Sprintf("The new requests cost %s a month less", Money(-change, currency))
	case change >= 1:
		return fmt.Sprintf("The new requests cost %s a month more", Money(change, currency))
	default:
		return "The input has no nodes, and the plan saves nothing on its requests"
	}
}

// MeanNodes formats a mean number of nodes.
func MeanNodes(nodes float64) string { return strconv.FormatFloat(nodes, 'f', 1, 64) }

// MeanNodesByType lists the instance types of a simulated cluster with their mean numbers of nodes, the most numerous first.
func MeanNodesByType(hours v1alpha1.NodeHours) (items []string) {
	const fewestShown = 0.05
	nodes := map[string]float64{}
	for _, kind := range hours.Kinds {
		nodes[kind.InstanceType] += kind.MeanNodes
	}
	names := slices.Sorted(maps.Keys(nodes))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(nodes[b], nodes[a]) })
	for _, name := range names {
		if nodes[name] >= fewestShown {
			items = append(items, MeanNodes(nodes[name])+" x "+name)
		}
	}
	return items
}

// TypeChange says what the user does to give one pool other instance types.
func TypeChange(plan *v1alpha1.Plan, change *v1alpha1.TypeChange) string {
	to := strings.Join(change.To, ", ")
	if change.NodePool != nil {
		return fmt.Sprintf("Let NodePool %s also buy %s and other sizes of that kind. Karpenter then replaces nodes where that is cheaper.", change.NodePool.Object.Name, to)
	}
	if change.Autoscaler == v1alpha1.Karpenter {
		return fmt.Sprintf("Expect Karpenter to buy types such as %s for pool %s.", to, change.Pool)
	}
	var groups []string
	for _, group := range change.NodeGroups {
		text := fmt.Sprintf("%d x %s", group.Nodes, group.InstanceType)
		if i := slices.IndexFunc(plan.NewNodes, func(n v1alpha1.NewNode) bool { return n.InstanceType == group.InstanceType }); i >= 0 {
			node := plan.NewNodes[i]
			text += fmt.Sprintf(" (each %s CPUs and %s allocatable, %s a month)",
				CPU(node.Allocatable.CPU), Memory(node.Allocatable.Memory), Money(node.MonthlyCost, plan.Saving.Prices.Currency))
		}
		groups = append(groups, text)
	}
	return fmt.Sprintf("Create %s with your own tools. They replace nodes of pool %s%s.",
		strings.Join(groups, ", "), change.Pool, replacedPrice(plan, change.Pool))
}

// replacedPrice returns a clause with the price of a pool's replaced nodes, or "" unless they all have one price.
func replacedPrice(plan *v1alpha1.Plan, pool string) string {
	var prices []float64
	for _, node := range plan.Nodes {
		if node.Replaced && node.Pool == pool {
			prices = append(prices, node.MonthlyCost)
		}
	}
	if len(slices.Compact(prices)) != 1 {
		return ""
	}
	return fmt.Sprintf(", which cost %s a month each", Money(prices[0], plan.Saving.Prices.Currency))
}

// Zones says how many of a group's nodes are in each zone.
func Zones(group *v1alpha1.NewNodeGroup) string {
	var zones []string
	for _, zone := range slices.Sorted(maps.Keys(group.Zones)) {
		zones = append(zones, fmt.Sprintf("%d in %s", group.Zones[zone], zone))
	}
	return strings.Join(zones, ", ")
}

// Option says what a further change would save, and what it would take.
func Option(option *v1alpha1.Option, currency string) string {
	change := "at spot prices, in place of on-demand,"
	condition := "if its pods can lose their node at short notice"
	if option.Kind == "arm64" {
		change = "on arm64"
		condition = "if its images run on arm64, and run as fast as today"
	}
	return fmt.Sprintf("Moving every pod that is in pool %s today to %s %s would save about %s a month on top of this plan, %s.",
		option.Pool, strings.Join(option.InstanceTypes, ", "), change, Money(option.Monthly, currency), condition)
}
