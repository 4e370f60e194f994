package browser

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"plimsoll.dev/plimsoll/internal/cli"
)

// These tests check that the page's figures are right, and that a reader can get from each to the next.

func TestReadingTheDemosPlan(t *testing.T) {
	b := newTab(t)
	path := pageOf(t, "", "plan", "--demo")
	for _, step := range []struct {
		name, fragment string
		run            func(*tab)
	}{
		{"an init container is not added to the others", "#workloads?search=shop/catalog", func(b *tab) {
			b.shows("#workloads td:nth-child(4)", "2.1 → 807m")
		}},
		{"the steps end in deleting nodes", "", func(b *tab) { b.shows(".steps", "Delete the drained nodes") }},
		{"a filter has a total and an address", "", filterToANamespace},
		{"a change of a limit is in the list", "#workloads?search=thumbnailer", func(b *tab) {
			b.shows("#workloads td:nth-child(4)", "limit 500m → 750m")
		}},
		{"an HPA's target has a command, after the patch", "#workload=shop/frontend", func(b *tab) {
			b.shows(".detail .controls", "New sizes", "New HPA target", "after the pods have the new sizes")
			b.shows(".detail pre:last-child", "kubectl patch horizontalpodautoscaler/frontend", "/target/averageUtilization", "--namespace=shop")
		}},
		{"the chosen margins are spelled out", "", func(b *tab) {
			b.shows("#workloads .quiet", "Memory: busy-time use, plus 50% of the difference between that and high use, plus 6% on top.")
		}},
		{"a retired node shows where its pods go", "", searchForRetiredNodes},
		{"incidents and workloads link to each other", "", followAnIncident},
		{"a link may leave out the kind", "#workload=shop/checkout", func(b *tab) {
			b.require(`document.activeElement.textContent === "shop/checkout" && document.activeElement.ariaExpanded === "true"`)
		}},
		{"a link to no workload says so", "#workload=shop/gone", func(b *tab) { b.shows("#workloads [role=alert]", "no workload shop/gone") }},
		{"teams add up", "", func(b *tab) { b.shows("#teams", "(idle capacity)", "$45,374", "$21,314") }},
		{"paper has the sizes", "", printOnA4},
		{"a phone has the sizes and reads a tap", "", useAPhone},
		{"the theme is remembered", "", reloadWithATheme},
	} {
		t.Run(step.name, func(t *testing.T) {
			b := &tab{t, b.ctx}
			b.open(path + step.fragment)
			step.run(b)
		})
	}
}

func filterToANamespace(b *tab) {
	b.press("#workloads select", "pay")
	b.require(`location.hash === "#workloads?namespace=payments"`)
	before := b.texts("#workloads [role=status]")[0]
	if !regexp.MustCompile(`^4 of 45 workloads\. Together their requests cost \$1,\d\d\d a month less\.$`).MatchString(before) {
		b.Errorf("the total is %q", before)
	}
	b.open(strings.TrimPrefix(b.value("location.href"), "file://"))
	b.shows("#workloads [role=status]", before)
}

func searchForRetiredNodes(b *tab) {
	b.press("#nodes summary", kb.Enter)
	b.press("#nodes input", "retire")
	b.shows("#nodes [role=status]", "28 of 51 nodes")
	b.press("#nodes .moves summary", kb.Enter)
	b.require(`/^\S+\/\S+ → \S+$/.test(document.querySelector("#nodes .moves[open] li").textContent)`)
}

func followAnIncident(b *tab) {
	b.shows("#rehearsal", "Incidents by workload", "accounts/notifierOOM kill at its limit35350", "search/rankerPending for too long100")
	b.require(`document.querySelector("#rehearsal details td a").hash === "#workload=accounts/Deployment/notifier"`)
	b.press("#rehearsal .list a", kb.Enter)
	b.require(`document.activeElement.textContent === "accounts/notifier" && document.activeElement.ariaExpanded === "true"`)
	b.shows("#workloads .detail", "it has 35 incidents today, and 35 with the plan (0 new)")
}

// isVisible returns a script that tells whether the first element that a selector matches is drawn within the window's width.
func isVisible(selector string) string {
	return fmt.Sprintf("(e => e.checkVisibility() && e.getBoundingClientRect().right <= innerWidth)(document.querySelector(%q))", selector)
}

func printOnA4(b *tab) {
	const widthInsideMargins = 718
	b.do(chromedp.EmulateViewport(widthInsideMargins, 1047))
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: "print"})
	b.require(isVisible("#workloads td:nth-child(4)") + " && " + isVisible("#workloads td:nth-child(7)"))
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{})
	b.do(chromedp.EmulateReset())
}

func useAPhone(b *tab) {
	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateTouch))
	b.require(isVisible("#workloads small.narrow"))
	b.shows("#workloads small.narrow", "CPU 4 → 2.25", "Memory 12Gi → 6.88Gi")
	b.require(`document.querySelector("#nodes .chart svg").viewBox.baseVal.width === document.querySelector("#nodes .chart").clientWidth`)
	b.value(`document.querySelector("#nodes .chart").scrollIntoView({block: "center", behavior: "instant"}); ""`)
	call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: 180, Y: 400}}})
	call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}})
	b.require(`document.activeElement.matches(".chart") && document.querySelector("#nodes .readout").textContent.includes("% requested")`)
	b.do(chromedp.EmulateReset())
}

func reloadWithATheme(b *tab) {
	b.press("#theme", kb.Enter)
	b.open(strings.TrimPrefix(b.value("location.href"), "file://"))
	b.require(isDark)
}

func TestUnknownIsNotShownAsZero(t *testing.T) {
	b := newTab(t)
	b.open(pageOf(t, manifest, "report", "-f", "-"))
	b.shows("#workloads td:nth-child(4)", "not set")
	b.shows("#workloads td:nth-child(6)", "unknown")
	b.require(`!document.querySelector("main").innerText.includes("$0")`)
}

func TestASizeThatWasEditedLosesItsReasonAndItsSaving(t *testing.T) {
	var plan, stderr strings.Builder
	if cli.Main(t.Context(), []string{"plimsoll", "plan", "--demo", "--rehearse=false", "-o", "json"}, nil, &plan, &stderr) != 0 {
		t.Fatal(&stderr)
	}
	edited := strings.ReplaceAll(plan.String(), `"cpu": "2250m"`, `"cpu": "3500m"`)
	b := newTab(t)
	b.open(pageOf(t, edited, "rehearse", "--demo", "--plan", "-") + "#workload=search/query")
	b.shows("#workloads td:nth-child(4)", "4 → 3.5")
	b.shows("#workloads .detail", "edited")
	b.require(`!/\$1,687|\$21,314/.test(document.querySelector("main").innerText)`)
}
