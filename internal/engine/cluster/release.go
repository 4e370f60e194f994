package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

// NextContainer returns what one of the workload's containers runs from now on: as its
// template has it, or as its newest pod does if no template was read. It returns nil if there is none.
// The size is the one that is written there, in which a lone limit is the request too.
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

// RuntimeDigest returns text that changes with the container's command, and with
// what its program is told about resources. It is "" if those were not recorded.
func (c *Container) RuntimeDigest() string {
	if c.Settings.Unrecorded {
		return ""
	}
	heap := cmp.Or(c.Heap, &Heap{})
	text := fmt.Appendf(nil, "%s %d %.4f %d", c.Settings.Command, heap.Bytes, heap.Fraction, c.Settings.StartupSeconds)
	// Plans store this digest, so it has only what a spec says, and none of the wording of a setting's name.
	for _, setting := range c.Settings.Memory {
		text = fmt.Appendf(text, " %d %.4f", setting.Bytes, setting.Fraction)
	}
	for _, exposed := range c.Settings.Exposed {
		text = fmt.Append(text, " ", exposed.Field)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:4])
}
