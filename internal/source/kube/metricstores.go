package kube

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Store is a Service that may answer Prometheus queries, as reached through the API server.
type Store struct {
	// Name is the Service's namespace/name.
	Name   string
	URL    *url.URL
	Client *http.Client
}

// storeKind is a product that answers Prometheus queries.
type storeKind struct {
	// name matches the name or the app label of the product's Service.
	name *regexp.Regexp
	// prefix is the URL path under which the product serves Prometheus' API.
	prefix string
}

// storeKinds returns the known products, starting with those that usually keep the longest history.
func storeKinds() []storeKind {
	return []storeKind{
		{regexp.MustCompile(`thanos.*quer`), ""},
		{regexp.MustCompile(`mimir.*(query-frontend|gateway|nginx)`), "/prometheus"},
		{regexp.MustCompile(`vmselect`), "/select/0/prometheus"},
		{regexp.MustCompile(`vmsingle|victoria-?metrics`), ""},
		{regexp.MustCompile(`prometheus`), ""},
	}
}

// notAStore matches the other Services that monitoring charts give such names.
var notAStore = regexp.MustCompile(`exporter|operator($|-webhook)|alertmanager|pushgateway|adapter|grafana|kube-state|kubelet|coredns|` +
	`kube-(proxy|etcd|scheduler|controller|dns)|vmagent|vmalert|vminsert|vmstorage|grpc`)

// Stores returns the Services that look like metrics stores, likeliest first.
func (c *Client) Stores(services []*corev1.Service) []Store {
	var stores []Store
	services = slices.Clone(services)
	for _, kind := range storeKinds() {
		services = slices.DeleteFunc(services, func(s *corev1.Service) bool {
			names := strings.Join([]string{s.Name, s.Labels["app.kubernetes.io/name"], s.Labels["app"]}, " ")
			if !kind.name.MatchString(names) || notAStore.MatchString(s.Name) || len(s.Spec.Ports) == 0 {
				return false
			}
			at := fmt.Sprintf("/api/v1/namespaces/%s/services/%s/proxy%s", s.Namespace, proxyName(s), kind.prefix)
			stores = append(stores, Store{Name: s.Namespace + "/" + s.Name, URL: c.url(at), Client: c.rest.Client})
			return true
		})
	}
	return stores
}

// proxyName returns a Service's name and port as the API server's proxy takes them. It picks the port that is
// likeliest to serve queries.
func proxyName(s *corev1.Service) string {
	i := slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
		return slices.Contains([]string{"web", "http-web", "http", "http-metrics"}, p.Name) || p.Port == 9090
	})
	port := s.Spec.Ports[max(0, i)]
	name := s.Name + ":" + cmp.Or(port.Name, fmt.Sprint(port.Port))
	if port.Name == "https" || port.Port == 443 {
		return "https:" + name
	}
	return name
}
