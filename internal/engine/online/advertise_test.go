package online

import (
	"math/rand/v2"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

const (
	cpu, memory = cluster.CPU, cluster.Memory
	core, gib   = cluster.Core, cluster.GiB
)

func TestAdvertise(t *testing.T) {
	for name, test := range map[string]struct {
		advertised, requested, exclusive int64
		pins                             *bool
		ratio                            float64
		want                             int64
	}{
		"the ratio multiplies":                         {88, 0, 0, nil, 1.5, 132},
		"lowering stops at the requests":               {132, 120, 0, nil, 1.25, 120},
		"which never raise it by themselves":           {132, 140, 0, nil, 1.25, 132},
		"and ends at what there is":                    {120, 70, 0, nil, 1, 88},
		"a node that is over-full by itself is let be": {88, 90, 0, nil, 1, 88},
		"whole cores count unless known not to pin":    {88, 40, 40, nil, 1.5, 112},
		"a node that pins none multiplies all":         {88, 40, 40, new(false), 1.5, 132},
		"one that pins offers what is left to pin":     {88, 50, 40, new(true), 1.5, 98},
		"as far as the ratio":                          {98, 90, 40, new(true), 1.5, 112},
	} {
		h := NodeResources{
			Real: cluster.Amounts{88 * core, gib}, Advertised: cluster.Amounts{test.advertised * core, gib},
			Requested: cluster.Amounts{test.requested * core}, Exclusive: test.exclusive * core, PinsCPUs: test.pins,
		}
		got := new(Advertiser).Advertise(epoch(), 0, h, Ratios{test.ratio, 1}).Allocatable
		if got != (cluster.Amounts{test.want * core, gib}) {
			t.Errorf("%s: it offers %v, want %d cores", name, got, test.want)
		}
	}
}

// Pods come as the scheduler would let them, and go at random, while the ratio jumps about.
func TestANodeNeverAdvertisesLessThanIsRequested(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 1))
	for range 200 {
		h := NodeResources{Real: cluster.Amounts{16 * core, 64 * gib}, PinsCPUs: []*bool{nil, new(true), new(false)}[random.IntN(3)]}
		h.Advertised = h.Real
		var pods []NodeResources
		ratios := Ratios{1, 1}
		advertiser, now := &Advertiser{}, epoch()
		for range 200 {
			pod := NodeResources{Requested: cluster.Amounts{random.Int64N(4) * core, random.Int64N(8) * gib}}
			pod.Exclusive = random.Int64N(2) * pod.Requested[cpu]
			switch action := random.IntN(10); {
			case action == 0:
				ratios = Ratios{1 + 3*random.Float64(), 1 + random.Float64()/2}
			case action < 4 && len(pods) > 0:
				h.Requested = h.Requested.Minus(pods[0].Requested)
				h.Exclusive -= pods[0].Exclusive
				pods = pods[1:]
			case h.Requested.Plus(pod.Requested).Within(h.Advertised):
				h.Requested = h.Requested.Plus(pod.Requested)
				h.Exclusive += pod.Exclusive
				pods = append(pods, pod)
			}
			now = now.Add(time.Duration(random.IntN(20)) * time.Second)
			h.Advertised = advertiser.Advertise(now, Settle, h, ratios).Allocatable
			if !h.Requested.Within(h.Advertised) || !h.Real.Within(h.Advertised) {
				t.Fatalf("at %v the node has %+v", ratios, h)
			}
		}
	}
}

func TestALowerRatioFollowsRequestsAndKeepsRoomForIncomingPods(t *testing.T) {
	h := NodeResources{Real: cluster.Amounts{88 * core, gib}, Advertised: cluster.Amounts{132 * core, gib}}
	advertiser := &Advertiser{}
	for _, step := range []struct {
		what                             string
		second, cores, incoming, offered int64
		blocked                          bool
		recheck                          int64
	}{
		{"it falls to the requests", 0, 120, 0, 120, true, 0},
		{"a DaemonSet's pod goes", 100, 119, 0, 120, true, 5},
		{"and the next has its room", 101, 120, 0, 120, true, 4},
		{"an incoming pod does not raise it", 110, 120, 3, 120, true, 0},
		{"other pods go", 120, 110, 3, 120, true, 5},
		{"and the incoming pod keeps some of their room", 125, 110, 3, 113, true, 0},
		{"two pods go", 200, 105, 0, 113, true, 5},
		{"one after the other", 203, 100, 0, 113, true, 2},
		{"and the room of each goes in its turn", 205, 100, 0, 105, true, 3},
		{"many more go", 260, 80, 50, 100, true, 5},
		{"it ends at what there is, whatever is incoming", 265, 80, 50, 88, false, 0},
		{"a pod that was placed in that instant", 266, 92, 0, 92, true, 0},
	} {
		h.Requested[cpu] = step.cores * core
		h.Granted[cpu] = step.cores * core
		h.Incoming[cpu] = step.incoming * core
		offer := advertiser.Advertise(epoch().Add(time.Duration(step.second)*time.Second), Settle, h, Ratios{1, 1})
		h.Advertised = offer.Allocatable
		want := Offer{
			cluster.Amounts{step.offered * core, gib},
			step.blocked,
			time.Duration(step.recheck) * time.Second,
		}
		if offer != want {
			t.Errorf("%s: the offer is %+v, want %+v", step.what, offer, want)
		}
	}
}
