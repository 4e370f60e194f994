package apply

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// scriptedReader returns a cluster with a given number of nodes at each read, and repeats the last number.
type scriptedReader struct {
	nodes []int
	// reads has "fresh" or "cached" for each read so far.
	reads []string
}

func (s *scriptedReader) Fresh(context.Context) (*cluster.Objects, error) {
	return s.next("fresh"), nil
}
func (s *scriptedReader) Latest(context.Context) (*cluster.Objects, error) {
	return s.next("cached"), nil
}
func (s *scriptedReader) Stop() {}

func (s *scriptedReader) next(how string) *cluster.Objects {
	b := fixture.New()
	b.AddNodes(s.nodes[min(len(s.reads), len(s.nodes)-1)], "1/1Gi")
	s.reads = append(s.reads, how)
	return &b.Objects
}

// Each case waits for the cluster to have no node.
func TestAWaitStartsAndEndsOnAFreshReading(t *testing.T) {
	for name, c := range map[string]struct {
		nodes     []int
		wantReads string
		wantStop  bool
	}{
		"a condition that is met needs one reading": {nodes: []int{0}, wantReads: "fresh"},
		"polls come from the cache":                 {nodes: []int{1, 1, 0}, wantReads: "fresh cached cached fresh"},
		"a stale cache does not end the wait":       {nodes: []int{1, 0, 1, 0}, wantReads: "fresh cached fresh cached fresh"},
		"a stale cache does not cause a timeout":    {nodes: []int{1, 1, 1, 1, 0}, wantReads: "fresh cached cached cached fresh"},
		"a timeout stops the run":                   {nodes: []int{1}, wantReads: "fresh cached cached cached fresh", wantStop: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reader := &scriptedReader{nodes: c.nodes}
				r := newRun(Options{Progress: io.Discard}, reader, nil, nil)
				r.watch = rollout.NewWatch(cluster.Build(&cluster.Objects{}), time.Minute)
				err := r.await(t.Context(), 5*minPollInterval/2, func() (string, error) {
					if len(r.cluster.Nodes) > 0 {
						return "a node is left", nil
					}
					return "", nil
				})
				if reads := strings.Join(reader.reads, " "); reads != c.wantReads || isStopped(err) != c.wantStop {
					t.Errorf("the reads were %q and the error is %v; want %q", reads, err, c.wantReads)
				}
			})
		})
	}
}

func TestAFailingCheckEndsTheSoak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		check := func(context.Context) (string, error) {
			if time.Since(began) > time.Minute {
				return "errors is 0.5", nil
			}
			return "", nil
		}
		r := newRun(Options{Progress: io.Discard, Check: check, Soak: time.Hour}, &scriptedReader{nodes: []int{1}}, nil, nil)
		r.watch = rollout.NewWatch(cluster.Build(&cluster.Objects{}), time.Minute)
		if err := r.soak(t.Context()); !isStopped(err) || time.Since(began) > time.Minute+time.Second {
			t.Errorf("after %s the error is %v", time.Since(began), err)
		}
	})
}
