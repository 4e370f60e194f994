package lab

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/internal/fixture"
)

// PodUsage returns what the container "app" of each pod uses, written as for fixture.List.
type PodUsage func(context.Context) map[types.NamespacedName]string

// ServeMetrics registers a server for the metrics API, and waits until the API server passes requests on to it.
// It stands in for metrics-server, which would need kubelets.
func (cp *ControlPlane) ServeMetrics(ctx context.Context, usage PodUsage) error {
	const path = "/apis/metrics.k8s.io/v1beta1"
	routes := http.NewServeMux()
	// A client that has gone needs no answer, so the errors of writing one are ignored.
	routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: "metrics.k8s.io/v1beta1",
			APIResources: []metav1.APIResource{{Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: []string{"list"}}},
		})
	})
	routes.HandleFunc(path+"/pods", func(w http.ResponseWriter, r *http.Request) {
		var items []any
		for pod, use := range usage(r.Context()) {
			items = append(items, map[string]any{
				"metadata":   map[string]string{"namespace": pod.Namespace, "name": pod.Name},
				"containers": []any{map[string]any{"name": "app", "usage": fixture.List(use)}},
			})
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items})
	})
	server := httptest.NewTLSServer(routes)
	cp.lab.cleanups = append(cp.lab.cleanups, server.Close)

	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "metrics-server"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "https", Port: 443}}},
	}
	_, err := cp.Client.CoreV1().Services(service.Namespace).Create(ctx, service, metav1.CreateOptions{})
	const registration = `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"},
		"spec": {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
			"insecureSkipTLSVerify": true, "service": {"namespace": "kube-system", "name": "metrics-server"}}}`
	raw := cp.Client.Discovery().RESTClient()
	err = errors.Join(err, cp.addEndpoint(ctx, service.ObjectMeta, "https", server.Listener.Addr().String()),
		raw.Post().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices").Body([]byte(registration)).Do(ctx).Error())
	if err != nil {
		return err
	}
	return Eventually(ctx, func(ctx context.Context) error { return raw.Get().AbsPath(path).Do(ctx).Error() })
}

// RouteWebhook makes the API server send the chart's admission requests to a server on loopback.
func (cp *ControlPlane) RouteWebhook(ctx context.Context, address string) error {
	return cp.addEndpoint(ctx, metav1.ObjectMeta{Namespace: Namespace, Name: "plimsoll"}, "webhook", address)
}

// addEndpoint puts a server on loopback behind one port of a Service.
func (cp *ControlPlane) addEndpoint(ctx context.Context, service metav1.ObjectMeta, port, address string) error {
	_, err := cp.Client.DiscoveryV1().EndpointSlices(service.Namespace).Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: service.Name + "-lab", Labels: map[string]string{discoveryv1.LabelServiceName: service.Name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{cp.Route(address)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: &port, Port: new(int32(9443))}},
	}, metav1.CreateOptions{})
	return err
}
