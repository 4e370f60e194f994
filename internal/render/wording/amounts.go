// Package wording formats the numbers, names and sentences that several outputs share. Its results are plain text, not yet escaped.
package wording

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// Unknown stands for a value that is absent. Every function here that takes a pointer to an amount returns it for nil.
const Unknown = "-"

// CPU formats cores as Kubernetes does, such as "250m".
func CPU(q *resource.Quantity) string { return amount(cluster.CPU, q) }

// Memory formats bytes as Kubernetes does, such as "512Mi".
func Memory(q *resource.Quantity) string { return amount(cluster.Memory, q) }

func amount(r cluster.Resource, q *resource.Quantity) string {
	if q == nil {
		return Unknown
	}
	return r.Format(float64(r.Amount(*q)))
}

// Change returns "before -> after", or the value once if it stays the same.
func Change(before, after string) string {
	if before == after {
		return after
	}
	return before + " -> " + after
}

// Percent formats a ratio as a whole percentage. A ratio under 1% keeps two digits, so that it never reads as zero.
func Percent(ratio *float64) string {
	switch {
	case ratio == nil:
		return Unknown
	case *ratio > 0 && *ratio < 0.01:
		return fmt.Sprintf("%.2g%%", max(100*(*ratio), 0.001))
	default:
		return fmt.Sprintf("%.0f%%", 100*(*ratio))
	}
}

// Multiple formats a ratio such as "1.25x".
func Multiple(ratio *float64) string {
	if ratio == nil {
		return Unknown
	}
	return fmt.Sprintf("%.2fx", *ratio)
}

// Number formats an integer with commas between the thousands.
func Number(n int) string { return message.NewPrinter(language.English).Sprint(n) }

// Count returns a number with its noun, such as "3 nodes". The noun's plural must be formed by adding s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Number(n) + " " + noun + "s"
}

// Money formats an amount in whole units of a currency, such as "$1,200" or "1,200 EUR".
func Money(value float64, currency string) string {
	digits := Number(int(math.Round(math.Abs(value))))
	sign := ""
	if value <= -0.5 {
		sign = "-"
	}
	if currency == "USD" {
		return sign + "$" + digits
	}
	return sign + digits + " " + currency
}

// SmallMoney formats a positive amount with two decimals.
func SmallMoney(amount float64, currency string) string {
	if currency == "USD" {
		return strings.Replace(fmt.Sprintf("$%.2f", amount), "$-", "-$", 1)
	}
	return fmt.Sprintf("%.2f %s", amount, currency)
}

// SavingShare returns a plan's monthly saving as a percentage of today's cost.
func SavingShare(plan *v1alpha1.Plan) string {
	const leastCost = 0.01 // avoids a division by zero
	return Percent(new(plan.Saving.Monthly / max(plan.Before.MonthlyCost, leastCost)))
}

// CostAfter formats the cost after a change. It is rounded so that it equals the rounded cost before, less the rounded saving.
func CostAfter(before, after float64, currency string) string {
	return Money(math.Round(before)-math.Round(before-after), currency)
}

// PriceSource names where the prices come from.
func PriceSource(prices v1alpha1.PriceBasis, info v1alpha1.ClusterInfo) string {
	names := map[v1alpha1.PriceSource]string{
		v1alpha1.PriceFromPolicy: "the policy's", v1alpha1.PriceFromCatalog: "your catalog's", v1alpha1.PriceFromOpenCost: "OpenCost's recorded",
		v1alpha1.PriceFromKarpenter: "Karpenter's recorded", v1alpha1.PriceFromDefaults: "OpenCost's default",
	}
	if info.Synthetic {
		names[v1alpha1.PriceFromCatalog] = "the demo's"
	}
	var sources []string
	for _, priced := range prices.Sources {
		if name := names[priced.Source]; !slices.Contains(sources, name) {
			sources = append(sources, name)
		}
	}
	switch {
	case len(sources) > 0:
		return strings.Join(sources, " and ") + " prices"
	case prices.Default:
		return "OpenCost's default prices"
	default:
		return "the policy's prices"
	}
}

// Name returns NAMESPACE/NAME.
func Name(ref v1alpha1.ObjectRef) string { return ref.Namespace + "/" + ref.Name }

// Names returns NAMESPACE/NAME for each object.
func Names(refs []v1alpha1.ObjectRef) []string {
	var names []string
	for _, ref := range refs {
		names = append(names, Name(ref))
	}
	return names
}

// Capitalize puts the first letter in upper case. The text must not be empty.
func Capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// KnownMoney formats an amount of money that may be unknown.
func KnownMoney(amount *float64, currency string) string {
	if amount == nil {
		return Unknown
	}
	return Money(*amount, currency)
}
