package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// class is a set of pods that no selector can tell apart: they have the same
// namespace, labels and constraints. Selectors are matched against classes
// once, so placing a pod costs time only for the pods that concern it.
type class struct {
	// index numbers the classes of a model from 0.
	index       int32
	namespace   string
	labels      labels.Set
	constraints *cluster.Constraints
	// counts has an entry for each node that has pods of the class, sorted by node.
	counts []podCount

	// terms and spreads run parallel to the Terms and Spreads of the constraints.
	terms   []*term
	spreads []spread
	// affinityMatches holds the classes that match all of this class's required affinity terms.
	affinityMatches []*class
	// selectedBy holds the terms, of any class, that match this class.
	selectedBy []*term
}

// podCount is the number of a class's pods on one node.
type podCount struct {
	node NodeID
	pods int32
	// terminating is the part of pods that topology spread leaves out.
	terminating int32
}

// term is a pod affinity or anti-affinity term, shared by all the classes that have it.
type term struct {
	topology *topology
	anti     bool
	// weight is zero for a required term.
	weight int32
	// matches holds the classes that the term selects, and owners those that have the term.
	matches, owners []*class
}

func (t *term) requiresAntiAffinity() bool { return t.anti && t.weight == 0 }

func (t *term) requiresAffinity() bool { return !t.anti && t.weight == 0 }

// spread is a topology spread constraint, with the classes that it selects.
type spread struct {
	*cluster.Spread
	topology *topology
	matches  []*class
}

// findNode returns the position that a node has in counts, or would have.
func (c *class) findNode(n NodeID) (at int, found bool) {
	return slices.BinarySearchFunc(c.counts, n, func(count podCount, n NodeID) int { return cmp.Compare(count.node, n) })
}

// addPods counts pods that join a node or, with a negative delta, leave it.
func (c *class) addPods(n NodeID, delta int32, terminating bool) {
	at, found := c.findNode(n)
	if !found {
		c.counts = slices.Insert(c.counts, at, podCount{node: n})
	}
	count := &c.counts[at]
	count.pods += delta
	if terminating {
		count.terminating += delta
	}
	if count.pods == 0 {
		c.counts = slices.Delete(c.counts, at, at+1)
	}
}

// livePodsOn counts the class's pods on a node that are not terminating.
func (c *class) livePodsOn(n NodeID) int32 {
	at, found := c.findNode(n)
	if !found {
		return 0
	}
	return c.counts[at].pods - c.counts[at].terminating
}

// classifier resolves selectors to classes, each distinct selector once.
type classifier struct {
	*Model
	namespaces []string
	index      *cluster.LabelIndex[*class]
	// selected caches the answers of selectClasses by their key.
	selected map[string][]*class
	terms    map[termKey]*term
}

// termKey is equal for terms that can be shared.
type termKey struct {
	selector, topology string
	anti               bool
	weight             int32
}

// classify gives each pod its class, and resolves the selectors of every class.
func (m *Model) classify() {
	x := classifier{
		Model:      m,
		namespaces: slices.Sorted(maps.Keys(m.cluster.Namespaces)),
		index:      cluster.NewLabelIndex[*class](),
		selected:   map[string][]*class{},
		terms:      map[termKey]*term{},
	}
	var classes []*class
	for i := range m.pods {
		p := &m.pods[i]
		if m.classes[p.Constraints] == nil {
			c := &class{index: int32(len(classes)), namespace: p.Namespace, labels: p.Labels, constraints: p.Constraints}
			m.classes[p.Constraints] = c
			classes = append(classes, c)
			x.index.Add(c, c.namespace, c.labels)
		}
		p.class = m.classes[p.Constraints]
	}
	m.antiAffinity.reasons = make([]Reasons, len(classes))
	for _, c := range classes {
		x.resolveTerms(c)
		x.resolveSpreads(c)
	}
}

func (x *classifier) resolveTerms(c *class) {
	hasAffinity := false
	for i := range c.constraints.Terms {
		t := x.sharedTerm(&c.constraints.Terms[i])
		t.owners = append(t.owners, c)
		c.terms = append(c.terms, t)
		if !t.requiresAffinity() {
			continue
		}
		if hasAffinity {
			c.affinityMatches = slices.DeleteFunc(slices.Clone(c.affinityMatches), func(other *class) bool {
				return !slices.Contains(t.matches, other)
			})
		} else {
			c.affinityMatches = t.matches
		}
		hasAffinity = true
	}
}

func (x *classifier) sharedTerm(spec *cluster.Term) *term {
	selector, matches := x.selectClasses(&spec.PodSelector)
	key := termKey{selector, spec.TopologyKey, spec.Anti, spec.Weight}
	if t := x.terms[key]; t != nil {
		return t
	}
	t := &term{topology: x.topology(spec.TopologyKey), anti: spec.Anti, weight: spec.Weight, matches: matches}
	x.terms[key] = t
	for _, match := range matches {
		match.selectedBy = append(match.selectedBy, t)
	}
	return t
}

func (x *classifier) resolveSpreads(c *class) {
	for i := range c.constraints.Spreads {
		spec := &c.constraints.Spreads[i]
		s := spread{Spread: spec, topology: x.topology(spec.TopologyKey)}
		if !spec.Labels.Empty() { // The scheduler counts no pods for an empty selector.
			_, s.matches = x.selectClasses(&spec.PodSelector)
		}
		c.spreads = append(c.spreads, s)
	}
}

// selectClasses returns a key that equal selectors share, and the classes that a selector matches.
func (x *classifier) selectClasses(s *cluster.PodSelector) (string, []*class) {
	if _, selectable := s.Labels.Requirements(); !selectable {
		return "", nil
	}
	key := strings.Join(s.Namespaces, ",") + "\n" + s.Labels.String()
	if s.NamespaceLabels != nil {
		key += "\n" + s.NamespaceLabels.String()
	}
	matches, known := x.selected[key]
	if known {
		return key, matches
	}
	namespaces := slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))
	if s.NamespaceLabels != nil {
		namespaces = slices.DeleteFunc(slices.Clone(x.namespaces), func(name string) bool {
			return !slices.Contains(s.Namespaces, name) && !s.NamespaceLabels.Matches(labels.Set(x.cluster.Namespaces[name].Labels))
		})
	}
	for _, namespace := range namespaces {
		matches = append(matches, x.index.Select(namespace, s.Labels)...)
	}
	x.selected[key] = matches
	return key, matches
}
