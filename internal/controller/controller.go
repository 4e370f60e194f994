// Package controller runs ColocationPools, OnlinePools and Reservations, and converts batch pods.
//
// It decides nothing itself: it reads the cluster, calls the engine, and writes what has changed.
package controller

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/internal/engine/online"
	"plimsoll.dev/plimsoll/internal/eviction"
	"plimsoll.dev/plimsoll/internal/metrics"
)

const (
	// name is that of the Lease, the webhook's Service and Secret, and its configuration. The chart makes them all.
	name = "plimsoll"
	// byNode selects pods both in the cache and on the API server.
	byNode = "spec.nodeName"
)

// Options say where the controller is installed, and where it listens.
type Options struct {
	Namespace                     string
	WebhookAddress, HealthAddress string
	// MetricsAddress is empty for none.
	MetricsAddress string
	// PlaceholderImage is one that has this program.
	PlaceholderImage string
	// Signal returns the highest value of a PromQL query. It is nil without a Prometheus.
	Signal func(ctx context.Context, query string) (float64, error)
	Log    *slog.Logger
}

// NewScheme returns the built-in kinds and Plimsoll's.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
}

// Run serves the webhook until the context ends, and reconciles while it is the leader.
func Run(ctx context.Context, restConfig *rest.Config, o Options) error {
	host, port, err := net.SplitHostPort(o.WebhookAddress)
	number, portErr := strconv.Atoi(port)
	if err != nil || portErr != nil {
		return fmt.Errorf("the webhook's address %q is not HOST:PORT", o.WebhookAddress)
	}
	scheme, err := NewScheme()
	if err != nil {
		return err
	}
	restConfig.UserAgent = "plimsoll-controller"
	restConfig.QPS = -1 // The webhook reads for each pod, and must not queue. The API server's own flow control applies.
	certificate := &certificate{namespace: o.Namespace, log: o.Log}
	manager, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: scheme, Logger: logr.FromSlogHandler(o.Log.Handler()),
		LeaderElection: true, LeaderElectionNamespace: o.Namespace, LeaderElectionID: name, LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress: o.HealthAddress, Metrics: metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)}, // Run may be called again in one process
		Cache:      cache.Options{DefaultTransform: trim},
		WebhookServer: webhook.NewServer(webhook.Options{Host: host, Port: number, TLSOpts: []func(*tls.Config){
			func(c *tls.Config) { c.GetCertificate = certificate.get },
		}}),
	})
	if err != nil {
		return fmt.Errorf("starting: %w", err)
	}
	if err := assemble(ctx, manager, certificate, &o); meta.IsNoMatchError(err) {
		return fmt.Errorf("starting: %w; install the chart, which has the CRDs", err)
	} else if err != nil {
		return fmt.Errorf("starting: %w", err)
	}
	return manager.Start(ctx)
}

func assemble(ctx context.Context, manager ctrl.Manager, certificate *certificate, o *Options) error {
	evictor, err := newEvictor(ctx, manager.GetConfig())
	if err != nil {
		return err
	}
	// A replica that is not the leader converts pods too, so it needs these from the start.
	for _, kind := range []client.Object{&v1alpha1.ColocationPool{}, &corev1.LimitRange{}, &corev1.ResourceQuota{}} {
		if _, err := manager.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	certificate.reader, certificate.writer = manager.GetAPIReader(), manager.GetClient()
	manager.GetWebhookServer().Register("/convert", &admission.Webhook{Handler: &converter{cache: manager.GetCache(), live: manager.GetAPIReader()}})
	cached, live := manager.GetClient(), manager.GetAPIReader()
	snapshots := &snapshotReader{config: manager.GetConfig()}
	advertiser := &advertiser{writer: cached.Status(), live: live, settle: online.Settle}
	collector := &collector{cache: manager.GetCache(), elected: manager.Elected(), lapses: &advertiser.lapses}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, evictor.Removed)
	serve, err := metrics.Listen(o.MetricsAddress, prometheus.Gatherers{registry, ctrlmetrics.Registry})
	if err != nil {
		return err
	}
	return errors.Join(
		manager.Add(everyReplica(serve)),
		manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, byNode, func(pod client.Object) []string {
			return []string{pod.(*corev1.Pod).Spec.NodeName}
		}),
		manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, byTargetNode, func(pod client.Object) []string {
			if node := targetNode(pod.(*corev1.Pod)); node != "" {
				return []string{node}
			}
			return nil
		}),
		(&nodeReconciler{
			Client: cached, advertiser: advertiser, evictor: evictor, figures: &collector.nodes, namespace: o.Namespace, image: o.PlaceholderImage,
		}).register(manager),
		(&poolReconciler{Client: cached, events: evictor.Events}).register(manager),
		(&strandedReconciler{Client: cached, evictor: evictor}).register(manager),
		(&onlineReconciler{Client: cached, snapshots: snapshots, evictor: evictor, signal: o.Signal, lapses: &advertiser.lapses}).register(manager),
		(&reservationReconciler{Client: cached, live: live, snapshots: snapshots, events: evictor.Events, namespace: o.Namespace, image: o.PlaceholderImage}).register(manager),
		manager.Add(snapshots),
		manager.Add(certificate),
		manager.AddHealthzCheck("alive", healthz.Ping),
		manager.AddReadyzCheck("certificate", func(*http.Request) error { _, err := certificate.get(nil); return err }),
		manager.AddReadyzCheck("leader", someoneLeads(manager, o.Namespace)),
	)
}

// someoneLeads fails while no replica leads. The webhook then gets no pods, since nothing would place those that it converts.
func someoneLeads(manager ctrl.Manager, namespace string) healthz.Checker {
	return func(request *http.Request) error {
		select {
		case <-manager.Elected():
			return nil
		default:
		}
		var lease coordinationv1.Lease
		if err := manager.GetAPIReader().Get(request.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &lease); err != nil {
			return fmt.Errorf("reading the Lease: %w", err)
		}
		if renewed := lease.Spec.RenewTime; renewed == nil || time.Since(renewed.Time) > time.Minute {
			return errors.New("no replica has renewed the Lease for a minute")
		}
		return nil
	}
}

// everyReplica runs whether or not it leads.
type everyReplica func(context.Context) error

func (run everyReplica) Start(ctx context.Context) error { return run(ctx) }
func (everyReplica) NeedLeaderElection() bool            { return false }

func newEvictor(ctx context.Context, restConfig *rest.Config) (*eviction.Evictor, error) {
	core, err := typedcorev1.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	return eviction.New(ctx, core, corev1.EventSource{Component: "plimsoll-controller"}, colocation.HotNode, colocation.Evacuation, colocation.Move), nil
}
