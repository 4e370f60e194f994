package cluster

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// memberClaim matches the name of a claim that a StatefulSet has made, which is TEMPLATE-SET-ORDINAL.
var memberClaim = regexp.MustCompile(`^(.+)-(\d{1,6})$`)

// findAbsentMembers finds the StatefulSet ordinals that have a bound claim but no live pod, as after a scale-down. It
// records their volumes in the workload's AbsentVolumes, because a pod that comes back must run where they are.
func (b *builder) findAbsentMembers(claims []*corev1.PersistentVolumeClaim) {
	for _, claim := range sortedByName(claims) {
		match := memberClaim.FindStringSubmatch(claim.Name)
		if match == nil || claim.Spec.VolumeName == "" {
			continue
		}
		w := b.statefulSetBySuffix(claim.Namespace, match[1])
		if w == nil {
			continue
		}
		if pod := b.Pod(w.Namespace, w.Name+"-"+match[2]); pod != nil && pod.Live() {
			continue
		}
		member := &Pod{Namespace: w.Namespace, Workload: w}
		b.storage.attachClaim(member, claim.Name)
		ordinal, _ := strconv.Atoi(match[2]) // The pattern admits only digits.
		if w.AbsentVolumes == nil {
			w.AbsentVolumes = map[int][]Volume{}
		}
		w.AbsentVolumes[ordinal] = append(w.AbsentVolumes[ordinal], member.Volumes...)
	}
}

// statefulSetBySuffix returns the StatefulSet for which text has the form PREFIX-NAME, or nil. The longest name wins.
func (b *builder) statefulSetBySuffix(namespace, text string) *Workload {
	for {
		_, rest, found := strings.Cut(text, "-")
		if !found {
			return nil
		}
		if w := b.workloads[owner{namespace, "StatefulSet", rest}]; w != nil {
			return w
		}
		text = rest
	}
}
