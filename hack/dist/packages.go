package main

import (
	"strings"

	"sigs.k8s.io/yaml"
)

type object = map[string]any

// writeChart packages the Helm chart with the release's version, which is also the default tag of its image.
func (r *release) writeChart() error {
	sources, err := readFiles("charts/plimsoll")
	if err != nil {
		return err
	}
	packaged := files{}
	version := strings.TrimPrefix(r.version, "v")
	for path, content := range sources {
		packaged[strings.TrimPrefix(path, "charts/")] = content
	}
	const metadata = "plimsoll/Chart.yaml"
	var chart object
	if err := yaml.Unmarshal(packaged[metadata], &chart); err != nil {
		return err
	}
	chart["version"] = version
	chart["appVersion"] = r.version
	packaged[metadata], err = yaml.Marshal(chart)
	if err != nil {
		return err
	}
	archive, err := tarball(packaged, "")
	if err != nil {
		return err
	}
	return r.write("plimsoll-"+version+".tgz", archive)
}

// addKrewPlatform adds an archive to the krew manifest. Without a base URL, the entry has only the file's name.
func (r *release) addKrewPlatform(system, arch, name, program string) {
	uri := name
	if r.baseURL != "" {
		uri = strings.TrimSuffix(r.baseURL, "/") + "/" + name
	}
	r.platforms = append(r.platforms, object{
		"selector": object{"matchLabels": object{"os": system, "arch": arch}},
		"uri":      uri,
		"sha256":   r.sums[name],
		"bin":      program,
	})
}

func (r *release) writeKrewManifest() error {
	manifest, err := yaml.Marshal(object{
		"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin", "metadata": object{"name": "plimsoll"},
		"spec": object{
			"version": r.version, "platforms": r.platforms, "shortDescription": "Right-size workloads and free whole nodes",
			"description": "Measures what workloads really use, plans new requests and limits, " +
				"tests them on\nthe cluster's own history, and finds the nodes that this frees.\n",
		},
	})
	if err != nil {
		return err
	}
	return r.write("plimsoll.yaml", manifest)
}
