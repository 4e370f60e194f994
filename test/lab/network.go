package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// network stands for the cluster's network. The API server refuses to proxy to
// loopback, so pods and nodes get addresses that exist nowhere. It is told to
// reach them through this tunnel, which dials only the loopback ports that it was given.
type network struct {
	config string
	mu     sync.Mutex
	routes map[string]string // This maps a made-up IP to a loopback address
}

func (l *Lab) startNetwork() (*network, error) {
	socket := filepath.Join(l.Dir, "network.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	n := &network{routes: map[string]string{}}
	server := &http.Server{Handler: n}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	l.cleanups = append(l.cleanups, func() { _ = server.Close() })
	n.config, err = l.write("egress.yaml", `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: `+socket+`}}}
`)
	return n, err
}

func (n *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ip, _, _ := net.SplitHostPort(r.RequestURI)
	n.mu.Lock()
	address, routed := n.routes[ip]
	n.mu.Unlock()
	if !routed {
		http.Error(w, "no route", http.StatusBadGateway)
		return
	}
	backend, err := net.Dial("tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	client, _, err := http.NewResponseController(w).Hijack()
	if err == nil {
		_, err = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	}
	if err != nil {
		_ = backend.Close()
		return
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either side may hang up.
		_ = to.Close()
	}
	go pipe(client, backend)
	pipe(backend, client)
}

// Route returns a new IP at which the API server reaches a loopback address, on any port.
func (cp *ControlPlane) Route(address string) string {
	cp.network.mu.Lock()
	defer cp.network.mu.Unlock()
	ip := fmt.Sprintf("198.51.100.%d", len(cp.network.routes)+1)
	cp.network.routes[ip] = address
	return ip
}

// Expose makes a Service, with a pod behind it, for a server on loopback.
func (cp *ControlPlane) Expose(ctx context.Context, meta metav1.ObjectMeta, port int32, address string) error {
	core, ip := cp.Client.CoreV1(), cp.Route(address)
	// The API server proxies only to an endpoint that has a pod with its IP. This one takes no room.
	pod, err := core.Pods(meta.Namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: meta.Name},
		Spec:       corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: "none"}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.Phase, pod.Status.PodIPs = corev1.PodSucceeded, []corev1.PodIP{{IP: ip}}
	_, podErr := core.Pods(meta.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	_, serviceErr := core.Services(meta.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "web", Port: port}}},
	}, metav1.CreateOptions{})
	//nolint:staticcheck // the service proxy of 1.34 reads Endpoints, not EndpointSlices
	_, endpointsErr := core.Endpoints(meta.Namespace).Create(ctx, &corev1.Endpoints{ObjectMeta: meta, Subsets: []corev1.EndpointSubset{{
		Addresses: []corev1.EndpointAddress{{IP: ip, TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}}},
		Ports:     []corev1.EndpointPort{{Name: "web", Port: port}},
	}}}, metav1.CreateOptions{})
	return errors.Join(podErr, serviceErr, endpointsErr)
}
