package instancetype

import (
	"cmp"
	"regexp"
	"strings"

	"plimsoll.dev/plimsoll/internal/engine/policy"
)

// traits is what the name of an instance type says about the machine. All are empty for a name of no known form.
type traits struct {
	// series is the kind of machine, such as m, and family is all of the name but the size, such as m6i.
	series, family, size string
	// version numbers the cloud's generations.
	version string
	// generation is equal for types whose cores are equally fast.
	generation string
	// features has a letter for each extra that a pod may depend on, such as d for a local disk.
	features string
}

var (
	awsName   = regexp.MustCompile(`^(([a-z]+)(\d+)([a-z]*)(-flex)?)\.([a-z0-9-]+)$`)
	azureName = regexp.MustCompile(`^(?i:standard)_([A-Z]+)(\d+)(?:-\d+)?([a-z]*)(_[A-Z]\w*?)?(?:_v(\d+))?$`)
	gcpName   = regexp.MustCompile(`^([a-z](\d)[a-z]?)-(standard|highcpu|highmem|megamem|ultramem|highgpu|custom)-(\d+)g?(-.+)?$`)
)

// traitsOf reads a type's name. A generation that the catalog gives wins over the one in the name.
func traitsOf(p *policy.Policy, name string) traits {
	t := parseName(name)
	if listed := p.InstanceType(name); listed != nil {
		t.generation = cmp.Or(listed.Generation, t.generation)
	}
	return t
}

func parseName(name string) traits {
	if m := awsName.FindStringSubmatch(name); m != nil {
		t := traits{family: m[1], series: m[2], version: m[3], size: m[6], generation: m[1]}
		// Only the series c, m and r share their processors. The others number their generations by themselves.
		if t.series == "c" || t.series == "m" || t.series == "r" {
			vendor, features := cutVendor(strings.TrimPrefix(m[4], "i"), "ag")
			t.generation = "aws " + t.version + vendor + m[5]
			t.features = features
		}
		if strings.HasPrefix(t.size, "metal") {
			t.generation += " metal"
		}
		return t
	}
	if m := azureName.FindStringSubmatch(name); m != nil {
		vendor, features := cutVendor(m[3], "ap")
		t := traits{series: m[1], family: m[1] + m[3] + m[4] + m[5], size: m[2], version: cmp.Or(m[5], "1")}
		t.features = strings.NewReplacer("l", "", "m", "").Replace(features) // These two only say how much memory there is.
		// The series D and E share their processors.
		t.generation = "azure " + strings.Replace(t.series, "E", "D", 1) + m[4] + t.version + vendor
		return t
	}
	if m := gcpName.FindStringSubmatch(name); m != nil {
		t := traits{series: m[1], family: m[1] + "-" + m[3], version: m[2], size: m[4], generation: "gcp " + m[1]}
		if strings.Contains(m[5], "lssd") {
			t.features = "d"
		}
		return t
	}
	return traits{}
}

// cutVendor splits the letters after a type's number into the first, if that is one of the vendors, and the rest.
func cutVendor(letters, vendors string) (vendor, rest string) {
	if letters != "" && strings.Contains(vendors, letters[:1]) {
		return letters[:1], letters[1:]
	}
	return "", letters
}

// canReplace reports whether a machine has cores as fast as another's, and all of its extras.
func (t traits) canReplace(today traits) bool {
	lacks := func(feature rune) bool { return !strings.ContainsRune(t.features, feature) }
	return t.generation == today.generation && !strings.ContainsFunc(today.features, lacks)
}
