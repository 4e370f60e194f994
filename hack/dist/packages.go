package main

import (
	"errors"
	"strings"

	"sigs.k8s.io/yaml"
)

type object = map[string]any

// chart packages it with the release's version, which is also its image's default tag.
func (r *release) chart() error {
	sources, err := gather("charts/plimsoll")
	if err != nil {
		return err
	}
	packaged, version := files{}, strings.TrimPrefix(r.version, "v")
	for path, content := range sources {
		packaged[strings.TrimPrefix(path, "charts/")] = content
	}
	const metadata = "plimsoll/Chart.yaml"
	var chart object
	if err := yaml.Unmarshal(packaged[metadata], &chart); err != nil {
		return err
	}
	chart["version"], chart["appVersion"] = version, r.version
	if packaged[metadata], err = yaml.Marshal(chart); err != nil {
		return err
	}
	archive, err := tarball(packaged, "")
	return errors.Join(err, r.write("plimsoll-"+version+".tgz", archive))
}

// offer adds an archive to the krew manifest. With no address to give, that has only the file's name.
func (r *release) offer(system, arch, name, program string) {
	uri := name
	if r.baseURL != "" {
		uri = strings.TrimSuffix(r.baseURL, "/") + "/" + name
	}
	r.platforms = append(r.platforms, object{"selector": object{"matchLabels": object{"os": system, "arch": arch}}, "uri": uri, "sha256": r.sums[name], "bin": program})
}

func (r *release) krew() error {
	manifest, err := yaml.Marshal(object{
		"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin", "metadata": object{"name": "plimsoll"},
		"spec": object{
			"version": r.version, "platforms": r.platforms, "shortDescription": "Right-size workloads and free whole nodes",
			"description": "Measures what workloads really use, plans new requests and limits, tests them on\nthe cluster's own history, and finds the nodes that this frees.\n",
		},
	})
	return errors.Join(err, r.write("plimsoll.yaml", manifest))
}
