package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

// This file describes the containers that a workload's next pod will have, so that a new release of the workload can be
// noticed.

// NextContainer returns a container as the workload's next pod will have it. That comes from the template, or from
// the newest pod if no template was read. A limit without a request counts as the request too. It returns nil if
// there is no such container.
func (w *Workload) NextContainer(name string) *Container {
	if w.Template == nil {
		return w.Shape.Container(name)
	}
	for _, spec := range allContainers(&w.Template.Spec) {
		if spec.Name != name {
			continue
		}
		c := &Container{Name: name, Image: spec.Image, Heap: heapOf(spec), Settings: settingsOf(&w.Template.Spec, spec)}
		c.Requests, c.Limits = AmountsOf(spec.Resources.Requests), AmountsOf(spec.Resources.Limits)
		for r := range Resources {
			c.Requests[r] = cmp.Or(c.Requests[r], c.Limits[r])
		}
		if running := w.Shape.Container(name); running != nil && running.Settings.Unrecorded {
			c.Settings = Settings{Unrecorded: true}
		}
		return c
	}
	return nil
}

// NextContainerNames lists the containers of the workload's template. It is empty if none was read.
func (w *Workload) NextContainerNames() (names []string) {
	if w.Template != nil {
		for _, spec := range allContainers(&w.Template.Spec) {
			names = append(names, spec.Name)
		}
	}
	return names
}

// RuntimeDigest returns a digest of the container's command and of its program's resource settings, so that a new
// release can be noticed. It is "" if those were not recorded.
func (c *Container) RuntimeDigest() string {
	if c.Settings.Unrecorded {
		return ""
	}
	heap := cmp.Or(c.Heap, &Heap{})
	text := fmt.Appendf(nil, "%s %d %.4f %d", c.Settings.Command, heap.Bytes, heap.Fraction, c.Settings.StartupSeconds)
	// Plans store this digest, so it covers only the amounts. The names of the settings are wording, which may
	// change.
	for _, setting := range c.Settings.Memory {
		text = fmt.Appendf(text, " %d %.4f", setting.Bytes, setting.Fraction)
	}
	for _, exposed := range c.Settings.Exposed {
		text = fmt.Append(text, " ", exposed.Field)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:4])
}
