package wording

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

func TestFormats(t *testing.T) {
	long := v1alpha1.Duration(26*time.Hour + 3*time.Minute + 4*time.Second)
	for _, tt := range []struct{ got, want string }{
		{Percent(nil), Unknown},
		{Percent(new(0.0)), "0%"},
		{Percent(new(0.0004)), "0.04%"},
		{Percent(new(1e-9)), "0.001%"},
		{Percent(new(0.876)), "88%"},
		{Money(1234.5, "USD"), "$1,235"},
		{Money(-12, "EUR"), "-12 EUR"},
		{Money(-0.4, "USD"), "$0"},
		{Count(1, "node"), "1 node"},
		{Count(1000, "node"), "1,000 nodes"},
		{Duration(0), "0s"},
		{Duration(long), "1d2h"},
		{Duration(v1alpha1.Duration(time.Hour + time.Second)), "1h"},
		{ExactDuration(long), "1d2h3m4s"},
		{PodTime(0), "0"},
		{PodTime(1), "1 pod-minute"},
		{PodTime(7200), "2 pod-hours"},
		{Verdict(v1alpha1.VerdictNotEnoughData), "Not enough data"},
	} {
		if tt.got != tt.want {
			t.Errorf("got %q, want %q", tt.got, tt.want)
		}
	}
}

func TestIsRaised(t *testing.T) {
	one := v1alpha1.Resources{CPU: new(resource.MustParse("1"))}
	two := v1alpha1.Resources{CPU: new(resource.MustParse("2"))}
	for _, tt := range []struct {
		name          string
		before, after v1alpha1.Size
		want          bool
	}{
		{"a higher request", v1alpha1.Size{Requests: one}, v1alpha1.Size{Requests: two}, true},
		{"a lower request", v1alpha1.Size{Requests: two}, v1alpha1.Size{Requests: one}, false},
		{"a first request", v1alpha1.Size{}, v1alpha1.Size{Requests: one}, true},
		{"a higher limit", v1alpha1.Size{Limits: one}, v1alpha1.Size{Limits: two}, true},
		{"a first limit", v1alpha1.Size{}, v1alpha1.Size{Limits: one}, false},
	} {
		if got := IsRaised(v1alpha1.ContainerPlan{Previous: tt.before, Size: tt.after}); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}
